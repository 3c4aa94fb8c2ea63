"""Reparameterised absorbing diffusion (Zheng et al., 2023): unmask the surest words first."""

from natlab.methods.base import Method
from natlab.networks.stepped import Stepped
from natlab.objectives.denoising import Denoise, DenoiseOptions
from natlab.search.unmasking import Unmask


class Diffusion(Method, Stepped):
    Options = DenoiseOptions
    objective = Denoise()
    search = Unmask()
