"""Settings for every test."""

import os

# model="auto" must not download or load a pretrained model. Subprocesses inherit this.
os.environ["NEARKIN_AUTO_MODELS"] = "0"
