"""Training one model on several devices or in several processes."""

from rushlight.nn.parallel.data_parallel import DataParallel as DataParallel
from rushlight.nn.parallel.distributed import DistributedDataParallel as DistributedDataParallel
