"""The older names of what is in `hub`."""

from rushlight import hub as _hub

load_url = _hub.load_state_dict_from_url
tqdm = _hub.tqdm
