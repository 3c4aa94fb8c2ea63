"""A linear layer whose weight may be prepared for decoding."""

from torch import Tensor, nn

from natlab.ops.linear import linear


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)
