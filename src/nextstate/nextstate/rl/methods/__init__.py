"""The methods that a recipe can name. Each is a schema, and a part that plugs into the trainer."""

from typing import Annotated, get_args

from pydantic import Field

from nextstate.rl.methods.adaptation import Rma, TeacherStudent, UpOsi
from nextstate.rl.methods.adr import Adr
from nextstate.rl.methods.bayessim import BayesSim
from nextstate.rl.methods.epopt import Epopt
from nextstate.rl.methods.fine_tune import FineTune
from nextstate.rl.methods.gat import Gat
from nextstate.rl.methods.identified import Correct, Identified
from nextstate.rl.methods.maml import Maml
from nextstate.rl.methods.meta_dynamics import MetaDynamics
from nextstate.rl.methods.offline_to_online import OfflineToOnline
from nextstate.rl.methods.on_robot import OnRobot
from nextstate.rl.methods.pearl import Pearl
from nextstate.rl.methods.progressive import Progressive
from nextstate.rl.methods.rarl import Rarl
from nextstate.rl.methods.recurrent import Recurrent
from nextstate.rl.methods.residual import Residual
from nextstate.rl.methods.simopt import SimOpt
from nextstate.rl.methods.trot import Trot
from nextstate.rl.methods.twin import Twin

# In the order in which they act, whatever their order in a recipe.
AnyMethod = Annotated[
    Identified
    | Twin
    | Gat
    | SimOpt
    | BayesSim
    | Adr
    | Trot
    | Recurrent
    | Epopt
    | Rarl
    | Residual
    | FineTune
    | TeacherStudent
    | UpOsi
    | Rma
    | Maml
    | Pearl
    | MetaDynamics
    | Progressive
    | OfflineToOnline
    | OnRobot
    | Correct,
    Field(discriminator="kind"),
]
ORDER = get_args(get_args(AnyMethod)[0])
