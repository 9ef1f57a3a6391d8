"""Cross entropy over (rows, vocab): fused from logits, or from probabilities."""

from bigtensor_kernels.cross_entropy._from_logits import loss, loss_and_grad
from bigtensor_kernels.cross_entropy._from_probs import backward_from_probs, loss_from_probs

__all__ = ["backward_from_probs", "loss", "loss_and_grad", "loss_from_probs"]
