from .calling import SimulatorError as SimulatorError
from .declarations import Bounded as Bounded
from .declarations import Population as Population
from .declarations import Varying as Varying
from .interface.grouped import fit as fit
from .interface.plain import rejection as rejection
from .interface.plain import smc as smc
