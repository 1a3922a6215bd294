"""Questions about the stacks in a profile."""
from collections import Counter

TRUNCATED = "[truncated]"


def user_frames(sample):
    """Root first."""
    return [frame for frame in reversed(sample.frames) if not frame.is_kernel]


def user_names(sample):
    return [frame.name for frame in user_frames(sample)]


def from_main(sample):
    """The user stack without the C library's start-up frames, which vary."""
    names = user_names(sample)
    return names[names.index("main"):] if "main" in names else names


def running(profile, function):
    """The samples whose innermost user frame is `function`, interrupts on top of it included."""
    return [sample for sample in profile.samples if user_names(sample)[-1:] == [function]]


def count(samples):
    return sum(sample.values["samples"] for sample in samples)


def share(profile, condition):
    return count(filter(condition, profile.samples)) / count(profile.samples)


def tally(samples, key):
    """Counts of samples by `key`."""
    counts = Counter()
    for sample in samples:
        counts[key(sample)] += sample.values["samples"]
    return counts


def pids(profile):
    return {sample.labels["pid"] for sample in profile.samples}
