import pytest

from tests.harness import Case, assert_matches_pytorch, floats


def averaged(options):
    def observe(t, batches):
        model = t.nn.Sequential(t.nn.Linear(2, 3), t.nn.BatchNorm1d(3))
        average = t.optim.swa_utils.AveragedModel(model, **options(t.optim.swa_utils))
        for batch in batches:
            model(batch)
            t.nn.init.normal_(model[0].weight)
            average.update_parameters(model)
        before = [tensor.clone() for tensor in average.state_dict().values()]
        t.optim.swa_utils.update_bn([(batch, None) for batch in batches], average.eval())
        return before, average.state_dict(), average(batches[0]), average.module[1].momentum

    return Case(observe, floats(3, 4, 2, grad=False))


CASES = {
    "mean": averaged(lambda swa: {}),
    "mean-with-buffers": averaged(lambda swa: {"avg_fn": swa.get_swa_avg_fn(), "use_buffers": True}),
    "mean-of-lists": averaged(lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()}),
    "moving": averaged(lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7)}),
    "moving-of-lists": averaged(lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7), "use_buffers": True}),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
