"""The dense layers, activations, normalisations and losses: what each shows, and that it reaches its function."""

import pickle

import pytest

import rushlight
from tests.harness import TIERS, Case, assert_matches_pytorch, exactly, floats, ints

X, IMAGES, SHARES = floats(4, 6), floats(3, 4, 2, 2), floats(4, 6, low=0.1, high=0.9, grad=False)
CLASSES, SIGNS, INDICES = ints(4, low=0, high=6), exactly([1, -1, -1, 1], "int64"), ints(2, 3, low=0, high=5)
PLAIN = "Identity ReLU ReLU6 SELU SiLU Mish Hardsigmoid Hardswish Sigmoid Tanh LogSigmoid Softsign Tanhshrink"


def rows(names, *arguments, inputs=(X,), **keywords):
    return [(name, arguments, keywords, inputs) for name in names.split()]


LAYERS = [
    *rows(PLAIN),
    *rows("ELU CELU LeakyReLU Dropout", 0.3, True),
    *rows("Threshold Hardtanh RReLU Softplus", 0.2, 0.7),
    *rows("Hardshrink Softshrink Dropout1d AlphaDropout FeatureAlphaDropout", 0.3),
    *rows("Softmax Softmin LogSoftmax GLU", 0),
    *rows("GELU", "tanh"),
    *rows("PReLU LayerNorm RMSNorm LazyLinear BatchNorm1d SyncBatchNorm", 6),
    *rows("LayerNorm RMSNorm", range(4, 7, 2)),
    *rows("LayerNorm BatchNorm1d", 6, bias=False),
    *rows("Linear", 6, 2),
    *rows("Bilinear", 6, 6, 2, inputs=(X, X)),
    *rows("Embedding", 5, 2, -1, 1.0, inputs=(INDICES,)),
    *rows("EmbeddingBag", 5, 2, mode="max", padding_idx=1, inputs=(INDICES,)),
    *rows("Softmax2d Dropout2d Dropout3d LazyBatchNorm2d LazyInstanceNorm2d", inputs=(IMAGES,)),
    *rows("GroupNorm", 2, 4, inputs=(IMAGES,)),
    *rows("LocalResponseNorm", 3, 0.5, inputs=(IMAGES,)),
    *rows("CrossMapLRN2d", 3, 0.5, inputs=(floats(2, 2, 2, 2, grad=False),)),
    *rows("BatchNorm2d InstanceNorm2d", 4, momentum=None, track_running_stats=True, inputs=(IMAGES,)),
    *rows("InstanceNorm1d", 4),
    *rows("LazyBatchNorm1d LazyInstanceNorm1d", inputs=(floats(2, 3, 4),)),
    *rows("BatchNorm3d InstanceNorm3d", 3, affine=True, inputs=(floats(2, 3, 2, 2, 1),)),
    *rows("LazyBatchNorm3d LazyInstanceNorm3d", inputs=(floats(2, 3, 2, 2, 1),)),
    *rows("PairwiseDistance CosineSimilarity", 1, inputs=(X, X)),
    *rows("L1Loss MSELoss SmoothL1Loss HuberLoss KLDivLoss PoissonNLLLoss", reduction="sum", inputs=(X, SHARES)),
    *rows("BCEWithLogitsLoss SoftMarginLoss MultiLabelSoftMarginLoss", inputs=(X, SHARES)),
    *rows("BCELoss", inputs=(SHARES, SHARES)),
    *rows("GaussianNLLLoss", full=True, inputs=(X, X, SHARES)),
    *rows("NLLLoss NLLLoss2d CrossEntropyLoss", ignore_index=3, inputs=(X, CLASSES)),
    *rows("MultiMarginLoss", 2, inputs=(X, CLASSES)),
    *rows("MultiLabelMarginLoss", inputs=(X, ints(4, 6, low=-1, high=6))),
    *rows("LinearCrossEntropyLoss", 6, 7, bias=True, inputs=(X, CLASSES)),
    *rows("HingeEmbeddingLoss", 0.5, inputs=(floats(4), SIGNS)),
    *rows("MarginRankingLoss", 0.5, inputs=(floats(4), floats(4), SIGNS)),
    *rows("CosineEmbeddingLoss", -0.5, inputs=(X, X, SIGNS)),
    *rows("TripletMarginLoss TripletMarginWithDistanceLoss", swap=True, inputs=(X, X, X)),
    *rows("CTCLoss", inputs=(X, ints(2, low=1, high=6), exactly(4, "int64"), exactly(2, "int64"))),
    *rows("AdaptiveLogSoftmaxWithLoss", 6, 6, [2, 4], 1.5, inputs=(X, CLASSES)),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "arguments", "keywords", "inputs"), LAYERS, ids=[row[0] for row in LAYERS])
def test_layer_matches_pytorch(name, arguments, keywords, inputs):
    def run(t, *tensors):
        layer = getattr(t.nn, name)(*arguments, **keywords)
        shown = repr(layer)
        trained = [layer(*[tensor.clone() for tensor in tensors]) for _ in range(2)]
        return shown, trained, layer.eval()(*tensors), repr(layer), dict(layer.state_dict())

    # The tests of the ops compare gradients, on both tiers.
    assert_matches_pytorch(Case(run, *inputs, order=0), tiers=TIERS[:1])


def test_pretrained_tables_are_shared_and_frozen():
    def run(t, table, indices):
        layers = [t.nn.Embedding.from_pretrained(table), t.nn.EmbeddingBag.from_pretrained(table, False)]
        table.mul_(2)
        return [layer(indices) for layer in layers]

    assert_matches_pytorch(Case(run, floats(5, 2, grad=False), INDICES), tiers=TIERS[:1])


def test_adaptive_softmax_scores_every_class():
    def run(t, x):
        layer = t.nn.AdaptiveLogSoftmaxWithLoss(6, 9, [1, 4], 2.0, head_bias=True)
        layer.reset_parameters()
        return layer.log_prob(x), layer.predict(x), layer(x[0], t.tensor(8))

    assert_matches_pytorch(Case(run, X), tiers=TIERS[:1])


@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize(
    ("build", "newer"),
    [
        (lambda nn: nn.Upsample(scale_factor=2.7, mode="bilinear"), "recompute_scale_factor"),
        (lambda nn: nn.Softmax(1), "dim"),
    ],
)
def test_a_pickle_from_before_a_setting_existed_still_runs(build, newer):
    def run(t, x):
        layer = build(t.nn)
        delattr(layer, newer)
        return pickle.loads(pickle.dumps(layer))(x)

    assert_matches_pytorch(Case(run, IMAGES), tiers=TIERS[:1])


def test_batch_norm_loads_a_checkpoint_without_a_batch_count():
    layer = rushlight.nn.BatchNorm1d(2)
    layer.load_state_dict({name: rushlight.full((2,), 3.0) for name in list(layer.state_dict())[:4]})
    assert (layer.running_var.tolist(), layer.num_batches_tracked.item()) == ([3, 3], 0)


def test_conversion_to_sync_batch_norm_keeps_the_tensors():
    model = rushlight.nn.Sequential(rushlight.nn.BatchNorm2d(2, bias=False)).eval()
    weight = model[0].weight
    layer = rushlight.nn.SyncBatchNorm.convert_sync_batchnorm(model)[0]
    assert type(layer) is rushlight.nn.SyncBatchNorm
    assert layer.weight is weight and layer.bias is None and not layer.training


def test_lazy_layers_take_their_sizes_from_a_checkpoint():
    model = rushlight.nn.Sequential(rushlight.nn.Linear(3, 2), rushlight.nn.BatchNorm1d(2))
    lazy = rushlight.nn.Sequential(rushlight.nn.LazyLinear(2), rushlight.nn.LazyBatchNorm1d())
    lazy.load_state_dict(model.state_dict())
    x = rushlight.randn(4, 3)
    assert rushlight.equal(lazy(x), model(x)) and repr(lazy) == repr(model)


def test_linear_cross_entropy_computes_in_the_dtype_asked_for():
    x, weight, target = (
        rushlight.randn(4, 8).bfloat16(),
        rushlight.randn(3, 8).bfloat16(),
        rushlight.tensor([0, 1, 2, 0]),
    )
    options = rushlight.nn.LinearCrossEntropyOptions(acc_dtype=rushlight.float32)
    loss = rushlight.nn.functional.linear_cross_entropy
    assert loss(x, weight, target, options=options) == loss(x.float(), weight.float(), target).bfloat16()


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda t: t.nn.BatchNorm2d(2)(t.ones(3, 2)), ValueError),
        (lambda t: t.nn.InstanceNorm1d(2, affine=True)(t.ones(3, 3, 4)), ValueError),
        (lambda t: t.nn.GroupNorm(2, 3), ValueError),
        (lambda t: t.nn.Dropout(2), ValueError),
        (lambda t: t.nn.Embedding(3, 2, padding_idx=3), AssertionError),
        (lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(4, 5, [3, 2]), ValueError),
        (lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(4, 5, [3])(t.ones(4), t.tensor(5)), RuntimeError),
        (lambda t: t.nn.AdaptiveLogSoftmaxWithLoss(4, 5, [3])(t.ones(4), t.tensor(1.5)), RuntimeError),
        (lambda t: t.nn.LinearCrossEntropyOptions(batch_chunk_size=0), ValueError),
        (lambda t: t.nn.LinearCrossEntropyOptions(chunking_method="aspect_ratio:0"), ValueError),
        (lambda t: t.nn.LinearCrossEntropyOptions(acc_policy="fast"), ValueError),
        (lambda t: t.nn.LinearCrossEntropyOptions(acc_dtype=t.int64), ValueError),
    ],
)
def test_bad_arguments_raise_what_pytorch_raises(build, error):
    assert_matches_pytorch(Case(build, raises=error))
