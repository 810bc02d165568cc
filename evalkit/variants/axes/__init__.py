"""The axes of a variant, besides the texts, schemas and results that `overrides` and `output` change.

To add one, write its `Axis` in a file of this folder and list it here.
"""

from evalkit.variants.axes.axis import Axis
from evalkit.variants.axes.merge import Merge
from evalkit.variants.axes.only import Only
from evalkit.variants.axes.split import Split
from evalkit.variants.axes.system import System
from evalkit.variants.axes.tool_order import ToolOrder
from evalkit.variants.axes.tool_search import ToolSearch

# In the order in which they take effect and stand in a label.
AXES: list[Axis] = [Only(), Split(), Merge(), ToolOrder(), ToolSearch(), System()]
SETTINGS = {axis.key: axis for axis in AXES if axis.annotation}  # the axes that are top-level settings
