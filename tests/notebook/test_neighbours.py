"""Tensors go straight into the libraries that notebooks use."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import decomposition, linear_model, metrics, model_selection

import rushlight as rl

NUMBERS = np.random.default_rng(0).normal(size=(20, 3))  # Doubles, which scikit-learn makes of any tensor.


def drawn(plot):
    def use(x):
        figure, file = Figure(figsize=(1, 1)), io.BytesIO()
        plot(figure.subplots(), x)
        figure.savefig(file, format="raw")
        return np.frombuffer(file.getvalue(), np.uint8)

    return use


USES = {
    "plot": drawn(lambda axes, x: (axes.plot(x), axes.plot([row.sum() for row in x]), axes.axhline(x.max()))),
    "scatter": drawn(lambda axes, x: axes.scatter(x[:, 0], x[:, 1], c=x[:, 2], s=abs(x[:, 0]))),
    "bars": drawn(lambda axes, x: (axes.hist(x[:, 0]), axes.bar(x[0], x[1]), axes.errorbar(x[0], x[1], abs(x[2])))),
    "images": drawn(lambda axes, x: (axes.imshow(x.T), axes.contour(x))),
    "frame": lambda x: pd.DataFrame(x).describe().to_numpy(),
    "columns": lambda x: pd.DataFrame({"a": x[:, 0], "b": x[:, 1] > 0}).groupby("b").sum().to_numpy(),
    "series": lambda x: pd.Series(x[:, 0]).to_numpy(),
    "new column": lambda x: pd.DataFrame(NUMBERS).assign(extra=x[:, 0]).to_numpy(),
    "fit": lambda x: linear_model.LogisticRegression().fit(x, x[:, 0] > 0).predict_proba(x),
    "transform": lambda x: decomposition.PCA(2).fit_transform(x),
    "score": lambda x: metrics.confusion_matrix(x.argmax(1), x.argmin(1)),
    "split": lambda x: np.asarray(model_selection.train_test_split(x, random_state=0)[0]),
}


@pytest.mark.parametrize("name", USES)
def test_a_pending_tensor_serves_as_its_array_would(name):
    np.testing.assert_array_equal(USES[name](rl.tensor(NUMBERS) * 2), USES[name](NUMBERS * 2), strict=True)
