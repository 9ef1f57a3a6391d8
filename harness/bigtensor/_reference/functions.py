"""NumPy's functions, sorted by how they treat rounding errors."""

import numpy as np

ERROR_FREE = {
    *(np.maximum, np.minimum, np.fmax, np.fmin, np.absolute, np.fabs, np.negative, np.positive),
    *(np.sign, np.copysign, np.floor, np.ceil, np.rint, np.trunc),
}
FOLDS = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}
FOLDS |= {"amax": np.maximum, "amin": np.minimum}
LINEAR = {"sum", "mean", "nansum", "cumsum", "cumulative_sum", "trace", "convolve", "correlate"}
LINEAR |= {"matmul", "dot", "vdot", "vecdot", "inner", "einsum", "tensordot"}
OTHER_SUMS = {"var", "std", "norm", "average", "prod", "cumprod"}
# Any other function that the engine does not defer is assumed to write to its arguments.
READ_ONLY = {"reshape", "ravel", "transpose", "swapaxes", "squeeze", "expand_dims", "broadcast_to"}
READ_ONLY |= {"astype", "copy", "item", "take_along_axis", "zeros_like", "ones_like", "shape"}

EQUALITIES = {np.equal, np.not_equal}
ORDERINGS = {np.less, np.less_equal, np.greater, np.greater_equal}
# The least change in a float can make these jump.
JUMPING = {ufunc.__name__ for ufunc in EQUALITIES | ORDERINGS}
JUMPING |= {"floor", "ceil", "rint", "trunc", "round", "around", "fix", "astype", "modf", "frexp"}
JUMPING |= {"floor_divide", "remainder", "fmod", "divmod", "isin", "unique", "array_equal"}
JUMPING |= {"argmax", "argmin", "argsort", "argpartition", "searchsorted", "digitize", "histogram"}
