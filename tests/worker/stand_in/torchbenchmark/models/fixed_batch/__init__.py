from torchbenchmark import Tiny


class Model(Tiny):
    ALLOW_CUSTOMIZE_BSIZE = False
