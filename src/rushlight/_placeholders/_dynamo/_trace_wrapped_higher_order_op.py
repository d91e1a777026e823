"""Imported by transformers, to index with a batched scalar under `vmap`, which needs no help here."""

import contextlib

TransformGetItemToIndex = contextlib.nullcontext
