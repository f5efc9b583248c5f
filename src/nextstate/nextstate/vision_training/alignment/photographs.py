"""Training on the photographs themselves, by way of what the model already finds in them."""

from nextstate.vision_training import labels
from nextstate.vision_training.alignment.method import Method, Setting
from nextstate.vision_training.labels import Example, Floats
from nextstate.vision_training.photos import cut, shows, suspects

_SHARE, _BARE = 0.3, 0.12  # of a batch, at a weight of 1


class Backgrounds(Method):
    """Renders the object in front of the real scene, so that its look-alikes are learned."""

    def __init__(self, setting: Setting, weight: float) -> None:
        super().__init__(setting, weight)
        setting.scenes.other_background = self._background

    def examples(self, batch: int) -> list[Example]:
        """Some are left bare, since what is rendered over them would hide the look-alikes."""
        crops = (self._empty_crop() for _ in range(round(_BARE * self.weight * batch)))
        return [labels.without_object(crop) for crop in crops if crop is not None]

    def _background(self) -> Floats | None:
        wanted = self.setting.scenes.rng.random() < 2 * _SHARE * self.weight
        return self._empty_crop() if wanted else None

    def _empty_crop(self) -> Floats | None:
        photos = self.setting.photos
        for _ in range(10):
            photo, guess = photos.pick(photos.all)
            view = photos.view(photos.elsewhere(photo, guess), photos.framing())
            if not any(shows(view, centre) for centre in suspects(guess)):
                return cut(photo, view)
        return None


class SelfTraining(Method):
    """Takes confident poses for labels, rendering the mesh at each.

    Those come from four turned crops and the mesh's true shape, so they are better than what the
    network says of any one crop. A photograph is taken to show the object once at most.
    """

    def examples(self, batch: int) -> list[Example]:
        """Crops of photographs in which the object was found."""
        count = round(_SHARE * self.weight * batch) if self.setting.photos.found else 0
        return [self._example() for _ in range(count)]

    def _example(self) -> Example:
        photos, shape = self.setting.photos, self.setting.scenes.shape
        framing, (photo, guess) = photos.framing(), photos.pick(photos.found)
        view = photos.view(guess.fit.centre, framing)
        if not framing.present:
            other = photos.view(photos.elsewhere(photo, guess), framing)
            if not shows(other, guess.fit.centre):
                return labels.without_object(cut(photo, other))
        rotation, centre = view.axes.T @ guess.fit.rotation, guess.fit.centre @ view.axes
        raster = shape.render(labels.finer(view.matrix), rotation, centre, labels.FINE * view.size)
        return labels.with_object(cut(photo, view), shape, raster, view.matrix, centre)
