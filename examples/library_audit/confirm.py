"""Shows each known library fault without bigtensor. Needs a GPU with 40 GB free.

Run `python confirm.py`, or name some: `python confirm.py torch_layer_norm`.
"""

import math
import sys


def last_rows_of_norm(name):
    import torch

    norm = getattr(torch.nn.functional, name)
    x = torch.randn(2**20 + 8, 4096, dtype=torch.float16, device="cuda")
    error = (norm(x, (4096,))[-8:] - norm(x[-8:], (4096,))).abs().max().item()
    return not error < 0.01, f"torch {torch.__version__}: the last rows are off by {error}"


def torch_layer_norm():
    return last_rows_of_norm("layer_norm")


def torch_rms_norm():
    return last_rows_of_norm("rms_norm")


def torch_mean_cross_entropy():
    import torch

    is_wrong, seen = False, []
    for batch, classes, length in [(20, 14749, 1025), (32, 16384, 4353), (1, 2, 65535)]:
        logits = torch.zeros(batch, classes, length, dtype=torch.float16, device="cuda")
        target = torch.zeros(batch, length, dtype=torch.int64, device="cuda")
        loss, right = torch.nn.functional.cross_entropy(logits, target).item(), math.log(classes)
        is_wrong |= not abs(loss - right) < 0.1
        seen.append(f"{loss} for {right:.3f} at {tuple(logits.shape)}")
    return is_wrong, f"torch {torch.__version__}: {'; '.join(seen)}"


def cupy_cumsum_in_place():
    import cupy

    x = cupy.ones((29, 150039552), cupy.float64)
    x.cumsum(axis=1, out=x)
    totals = sorted(set(x[:, -1].tolist()))
    return totals != [150039552], f"CuPy {cupy.__version__}: rows of 150039552 ones end in {totals}"


CHECKS = [torch_layer_norm, torch_rms_norm, torch_mean_cross_entropy, cupy_cumsum_in_place]

if __name__ == "__main__":
    for check in CHECKS:
        if check.__name__ in (sys.argv[1:] or [check.__name__]):
            is_wrong, seen = check()
            print(f"{check.__name__}: {'WRONG' if is_wrong else 'right'} ({seen})")
            if "torch" in sys.modules:
                sys.modules["torch"].cuda.empty_cache()
