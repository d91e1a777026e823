"""The names that this family adds to the top-level package."""

from rushlight._ops.recurrent.cells import gru_cell as gru_cell
from rushlight._ops.recurrent.cells import lstm_cell as lstm_cell
from rushlight._ops.recurrent.cells import rnn_relu_cell as rnn_relu_cell
from rushlight._ops.recurrent.cells import rnn_tanh_cell as rnn_tanh_cell
from rushlight._ops.recurrent.layers import gru as gru
from rushlight._ops.recurrent.layers import lstm as lstm
from rushlight._ops.recurrent.layers import rnn_relu as rnn_relu
from rushlight._ops.recurrent.layers import rnn_tanh as rnn_tanh
