"""A recipe: how long to train, on what, and with which methods."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.rl.methods import ORDER, AnyMethod
from nextstate.rl.ranges import Ranges
from nextstate.rl.settings import PpoSettings, RewardSettings, StartSettings

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parent / "shipped"


class Recipe(schema.Schema):
    """With ``ranges``, each episode draws its dynamics and sensors from them."""

    format_version: Annotated[int, schema.up_to_version(FORMAT_VERSION)] = FORMAT_VERSION
    steps: int = Field(1_000_000, ge=0)  # of the simulator, for all methods together
    seed: int = Field(0, ge=0, lt=2**31)
    checks: int = Field(10, ge=1)  # how often the policy is scored; the best is kept
    physics: Literal["mujoco", "warp"] | None = None  # warp trains on a GPU
    ppo: PpoSettings = PpoSettings()
    reward: RewardSettings = RewardSettings()
    start: StartSettings = StartSettings()
    ranges: Ranges = Ranges()
    methods: list[AnyMethod] = []

    @field_validator("methods", mode="before")
    @classmethod
    def _expand_names(cls, lines: Any) -> Any:
        """A method's name alone stands for it with its defaults."""
        if not isinstance(lines, list):
            return lines or []
        return [{"kind": line} if isinstance(line, str) else line for line in lines]

    @field_validator("methods")
    @classmethod
    def _sort(cls, methods: list[AnyMethod]) -> list[AnyMethod]:
        return sorted(methods, key=lambda method: ORDER.index(type(method)))

    @model_validator(mode="after")
    def _check_methods(self) -> "Recipe":
        varies = any(low < high for low, high in self.ranges.given().values())
        for index, method in enumerate(self.methods):
            if method.needs_ranges and not varies:
                raise ValueError(f"methods: {method.kind} needs ranges, such as mass: [0.5, 2]")
            for other in self.methods[:index]:
                if other.kind == method.kind:
                    raise ValueError(f"methods: {method.kind} is given twice")
                if shared := set(other.roles) & set(method.roles):
                    raise ValueError(
                        f"methods: {other.kind} and {method.kind} cannot be combined, since "
                        f"each decides {min(shared)}. Accepted: one of them"
                    )
        return self

    def has(self, kind: str) -> bool:
        """Whether it names a method."""
        return any(method.kind == kind for method in self.methods)


def shipped_recipes() -> list[str]:
    """Names that ``load_recipe`` takes in place of a path."""
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_recipe(name_or_path: str | Path) -> tuple[Recipe, Path]:
    """A shipped recipe by name, or a recipe file, with the path that it was read from."""
    shipped = str(name_or_path) in shipped_recipes()
    path = SHIPPED / f"{name_or_path}.yaml" if shipped else Path(name_or_path).expanduser()
    if not path.is_file():
        raise InputError(
            f"recipe: '{name_or_path}' is neither a recipe file nor a shipped recipe "
            f"({', '.join(shipped_recipes())})"
        )
    data = schema.read_yaml(path)
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value is not None}
        if isinstance(data.get("ranges"), str):
            data["ranges"] = schema.load(Ranges, path.parent / Path(data["ranges"]).expanduser())
    return schema.validate(Recipe, data, path), path.absolute()
