"""The shapes that the shipped kernels and their peers are both timed at."""

_NOT_PART_OF_A_SHAPE = ("study", "label", "cache")


def scores(batch, heads, queries, keys, dtype="float16"):
    return {"dtype": dtype, "batch": batch, "heads": heads, "queries": queries, "keys": keys}


def logits(rows, vocab):
    options = {"reduction": "mean", "label_smoothing": 0.0}
    return {"dtype": "bfloat16", "rows": rows, "vocab": vocab, **options}


def layer(outputs, inputs):
    options = {"activation": "tanh", "biased": False}
    return {"dtype": "float32", "outputs": outputs, "inputs": inputs, **options}


SUMS = [{"dtype": dtype, "length": 2**31 + 2**20} for dtype in ("float32", "float16")]
SCORES = [scores(65, 32, 1024, 1024), scores(65537, 2, 128, 128), scores(9, 32, 1024, 8192)]
LOGITS = [logits(16896, 128256), logits(8192, 50257)]
LAYERS = [layer(65600, 32768), layer(10, 2**24)]
LADDER = {"dtype": "float32", "length": 2**28, "study": "reduce ladder"}

# In float16, every probability of so long a row would round to zero.
LONG_SCORES = scores(1, 8, 1, 2**28, "bfloat16")
LONG_LOGITS = logits(8, 2**28)


def timed(op, entries, *, framework=None, tolerance=None, **options):
    """`op.test` for these entries alone. `options` go into each: study, label, peer and so on."""
    shapes = [
        {k: v for k, v in entry.items() if k not in _NOT_PART_OF_A_SHAPE} for entry in entries
    ]
    return op.test(
        dtypes=[entry["dtype"] for entry in entries],
        shapes=shapes,
        # Claiming no other shape spares torch.compile the scaled-down run before a big one.
        where=(lambda: False) if options.get("peer") == "torch.compile" else None,
        framework=framework,
        tolerance=tolerance,
        benchmark=[{**options, **entry} for entry in entries],
    )
