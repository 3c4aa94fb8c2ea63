"""Block diffusion (Arriola et al., 2025): blocks from left to right, and a masked model in each."""

from natlab.methods.base import Method
from natlab.networks.blockwise import BlockOptions, Blockwise
from natlab.objectives.block_filling import FillBlocks
from natlab.search.block_by_block import BlockByBlock


class Blocks(Method, Blockwise):
    Options = BlockOptions
    objective = FillBlocks()
    search = BlockByBlock()
