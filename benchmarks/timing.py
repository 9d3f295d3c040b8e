"""Timing several contenders side by side, and printing the outcome with the processor's name."""

import os
import platform
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

ROCO = Path(os.environ.get("ROCO", Path(__file__).parents[2] / "shared/data/roco"))


def race(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 3,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Each contender's best time in seconds. They take turns, so that a drift hits all alike."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, run in contenders.items():
            start = clock()
            run()
            best[name] = min(best[name], clock() - start)
    return best


def race_on_one_core(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 3
) -> dict[str, float]:
    """`race` with every library held to one thread, in CPU seconds, which other load spares."""
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(1)
    with threadpool_limits(1):
        return race(contenders, rounds, time.process_time)


def show(title: str, seconds: Mapping[str, float], ours: str = "conceptdet") -> None:
    print(f"\n{title} [{processor()}]")
    for name, taken in seconds.items():
        ratio = "" if name == ours else f"   {taken / seconds[ours]:.2f} times {ours}'s time"
        print(f"  {name:<36}{taken:10.4g} s{ratio}", flush=True)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    widest = next((flag for flag in ("avx512_vnni", "avx512f", "avx2") if flag in text), "")
    return f"{model[1] if model else platform.machine()} {widest}".strip()
