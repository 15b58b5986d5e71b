"""Extended phase graphs (Weigel 2015) for gradient-echo trains, one dictionary entry in each lane.

In the frame of a pulse, write F(k) = −i p(k) and conj F(−k) = i m(k). A flip by a then has real coefficients:

    p += δ      m += δ      δ = Z sin a − (p + m) sin²(a/2)      Z ← Z cos a − (p + m) sin(a) / 2

so real and imaginary parts form two planes, which only precession and steps of the RF phase mix. With
neither, the imaginary plane stays empty and is skipped. A balanced train is the graph with order 0 alone.
"""

from typing import NamedTuple

import numpy as np

from mrfviewer.core import parallel
from mrfviewer.core.jit import inline, kernel
from mrfviewer.core.lanes import (
    WIDTH,
    Lanes,
    absolute,
    aligned_zeros,
    any_less,
    cos_turns,
    exp,
    if_less,
    load,
    splat,
    store,
)
from mrfviewer.core.progress import Progress
from mrfviewer.sequences.simulators.events import Events, fill_preparation_effects

# An order is dropped once the most that it could add to an echo is below this share of the largest sin a.
_TOLERANCE = 3e-5
# Repeats end once the magnetisation is this close to its steady state, as a share of M0.
_STEADY = 5e-5
# More orders than a repeating train fills, even in fluid.
_MOST_ORDERS = 4096
# Added to every state, so that none decays into the slow denormal numbers.
_FLOOR = 1e-20
# The states are (order, [p, m, Z], lane), and these are offsets into them.
_M, _Z, _ORDER = WIDTH, 2 * WIDTH, 3 * WIDTH
_TILE = 32
_SAMPLES_PER_CHUNK = 2**19


class _Train(NamedTuple):
    """Events as kernels take them. Angles are in turns."""

    # (flip, TR, TE, step of the frame's phase, its efficiency if crushed, or else 0) × pulse.
    pulses: np.ndarray
    # For each pulse, the number of the preparation before it, or 0.
    prepared: np.ndarray
    spoiled: bool
    mixing: bool
    tolerance: float
    repeats: int
    period_ms: float
    shortest_tr_ms: float


class _Scratch(NamedTuple):
    """The echoes (pulse, plane, lane) of one layer and of all, and a tile (sample, lane) of signals."""

    layer: np.ndarray
    total: np.ndarray
    tile: np.ndarray


def simulate_train(
    events: Events, slice_profile: tuple[float, ...], spoiled: bool, values: dict[str, np.ndarray], progress: Progress
) -> np.ndarray:
    """The echoes (M, D), complex64, for `values` (M,) of T1, T2, B1 and df, averaged over the slice's layers.

    The first pulse gives −i Mz sin a, and df turns it by exp(2πi df t).
    """
    count = len(values["T1"])
    length = len(events.pulses)
    tissues = np.array([-1 / values["T1"], -1 / values["T2"], values["B1"], values["df"] / 1000], np.float32)
    train, demodulation = _in_pulse_frames(events, spoiled, bool(values["df"].any()))
    steps, first_steps = events.packed_preparations()
    read = np.flatnonzero(events.pulses["read"])
    profile = np.array(slice_profile, np.float32)
    weights = demodulation[read] / len(profile)
    most_orders = length // 2 + 3 if events.repeats == 1 else min(length * events.repeats // 2 + 3, _MOST_ORDERS)

    # Lanes share their number of orders, which T2 decides.
    by_t2 = np.argsort(values["T2"])
    signals = np.empty((count, len(read)), np.complex64)

    def work(part: slice) -> None:
        states = aligned_zeros(2, most_orders if spoiled else 1, 3, WIDTH)
        layer, total = aligned_zeros(2, length, 2, WIDTH)
        scratch = _Scratch(layer, total, np.empty((_TILE, WIDTH), np.complex64))
        rows = by_t2[part]
        padded = np.pad(rows, (0, -len(rows) % WIDTH), "edge")
        lanes = tissues[:, padded].reshape(4, -1, WIDTH).swapaxes(0, 1).copy()
        effects = aligned_zeros(len(lanes), len(events.preparations), 2, WIDTH)
        fill_preparation_effects(lanes, steps, first_steps, effects)
        _simulate(lanes, effects, train, profile, states, scratch, read, weights, rows, signals)

    size = WIDTH * max(1, _SAMPLES_PER_CHUNK // (WIDTH * length * len(profile) * min(events.repeats, 4)))
    parallel.run(work, parallel.chunks(count, size), progress, "Simulating")
    return signals


def _in_pulse_frames(events: Events, spoiled: bool, off_resonant: bool) -> tuple[_Train, np.ndarray]:
    """The train, and the factor for each pulse that takes p(0) from that pulse's frame to the receiver's."""
    pulses = events.pulses
    flips, phases, receiver = (pulses[name] / 360 for name in ("flip_deg", "phase_deg", "receiver_deg"))
    # A pulse half a turn further on is the opposite flip in the same frame.
    halves = np.round(2 * (phases - phases[0]))
    frames = phases - halves / 2
    steps = np.diff(frames, append=frames[-1] if events.repeats == 1 else frames[0] + events.phase_step_deg / 360)
    signed_flips = flips * (1 - 2 * (halves % 2))
    train = _Train(
        pulses=np.array(
            [signed_flips, pulses["tr_ms"], pulses["te_ms"], steps, pulses["crushed"] * pulses["efficiency"]],
            np.float32,
        ),
        prepared=pulses["preparation"].copy(),
        spoiled=spoiled,
        mixing=bool(off_resonant or np.abs(steps).max() > 1e-9),
        tolerance=float(_TOLERANCE * np.sin(2 * np.pi * min(np.abs(flips).max(), 0.25))),
        repeats=events.repeats,
        period_ms=float(pulses["tr_ms"].sum()),
        shortest_tr_ms=float(pulses["tr_ms"].min()),
    )
    return train, (-1j * np.exp(2j * np.pi * (frames - receiver))).astype(np.complex64)


@kernel
def _simulate(
    lanes: np.ndarray,
    effects: np.ndarray,
    train: _Train,
    profile: np.ndarray,
    states: np.ndarray,
    scratch: _Scratch,
    read: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    signals: np.ndarray,
) -> None:
    """Fill `signals[rows]`, from `lanes` (block, [−1/T1, −1/T2, B1, df], lane)."""
    echoes, total, tile = scratch
    for block in range(len(lanes)):
        for layer in range(len(profile)):
            _repeat_train(lanes[block], effects[block], train, profile[layer], states, echoes if layer else total)
            if layer:
                for index in range(0, echoes.size, WIDTH):
                    store(total, index, load(total, index) + load(echoes, index))
        _write_signals(total, tile, read, weights, rows[block * WIDTH : (block + 1) * WIDTH], signals)


@inline
def _write_signals(
    echoes: np.ndarray, tile: np.ndarray, read: np.ndarray, weights: np.ndarray, rows: np.ndarray, signals: np.ndarray
) -> None:
    """Demodulate the echoes that are read, and turn lanes into rows, in tiles that stay in the fastest cache."""
    for first in range(0, len(read), len(tile)):
        count = min(len(tile), len(read) - first)
        for sample in range(count):
            pulse = read[first + sample]
            weight = weights[first + sample]
            for lane in range(WIDTH):
                tile[sample, lane] = complex(echoes[pulse, 0, lane], echoes[pulse, 1, lane]) * weight
        for lane in range(len(rows)):
            row = signals[rows[lane], first:]
            for sample in range(count):
                row[sample] = tile[sample, lane]


@inline
def _repeat_train(
    tissue: np.ndarray, effects: np.ndarray, train: _Train, layer: float, states: np.ndarray, echoes: np.ndarray
) -> None:
    """Play the train from rest, until its repeats end or no longer differ. `echoes` are those of the last."""
    imaginary = states.size // 2
    for offset in range(0, _ORDER, WIDTH):
        store(states, offset, 0.0)
        store(states, imaginary + offset, 0.0)
    store(states, _Z, 1.0)
    # Each repeat leaves at most this share of the distance to the steady state.
    rate1, rate2 = load(tissue, 0), load(tissue, WIDTH)
    memory = exp(if_less(rate1, rate2, rate2, rate1) * train.period_ms)
    remembered = splat(1.0)
    orders = 1
    for played in range(train.repeats):
        p, z, along = load(states, 0), load(states, _Z), load(states, imaginary)
        pulses_left = (train.repeats - played) * len(echoes)
        orders = _run_train(tissue, effects, train, layer, orders, pulses_left, states, echoes)
        change = absolute(load(states, 0) - p) + absolute(load(states, _Z) - z)
        change += absolute(load(states, imaginary) - along)
        unsettled = if_less(remembered, _STEADY, 0.0, change)
        if played and not any_less(_STEADY * (1 - memory), unsettled):
            break
        remembered *= memory


@inline
def _run_train(
    tissue: np.ndarray,
    effects: np.ndarray,
    train: _Train,
    layer: float,
    orders: int,
    pulses_left: int,
    states: np.ndarray,
    echoes: np.ndarray,
) -> int:
    """Write one layer's p(0) at each echo to `echoes` (pulse, plane, lane). Returns the orders then in use."""
    rate1, rate2, df = load(tissue, 0), load(tissue, WIDTH), load(tissue, 3 * WIDTH)
    half_b1 = load(tissue, 2 * WIDTH) * (layer / 2)
    pulses = train.pulses
    mixing = train.mixing
    imaginary = states.size // 2
    e1 = e2 = at_echo = highest_limit = splat(1.0)
    limited_orders = 0
    for pulse in range(len(echoes)):
        if train.prepared[pulse]:
            _prepare(states, orders, effects[train.prepared[pulse] - 1])
        half_flip, tr, te = half_b1 * pulses[0, pulse], pulses[1, pulse], pulses[2, pulse]
        half_sine = cos_turns(half_flip - 0.25)
        sine, square = 2 * half_sine * cos_turns(half_flip), half_sine * half_sine
        # Most trains keep their TE, and many their TR.
        if pulse == 0 or tr != pulses[1, pulse - 1]:
            e1, e2 = exp(rate1 * tr), exp(rate2 * tr)
        if pulse == 0 or te != pulses[2, pulse - 1]:
            at_echo = exp(rate2 * te)

        # At order 0, m is the conjugate of p: the imaginary part lies along the pulse and does not turn.
        p, z, along = load(states, 0), load(states, _Z), load(states, imaginary)
        turned = p + z * sine - 2 * p * square
        tipped = z - 2 * z * square - p * sine
        if pulses[4, pulse]:
            # A pair of crushers leaves only what the pulse refocuses, and what stays along z.
            turned = 0 - p * square
            along *= square
            tipped = (z - 2 * z * square) * pulses[4, pulse]
        real, imag = turned * at_echo, along * at_echo
        if mixing:
            real, imag = _turn(real, imag, cos_turns(df * te), cos_turns(df * te - 0.25))
        at = 2 * WIDTH * pulse
        store(echoes, at, real)
        store(echoes, at + WIDTH, imag)
        store(states, _Z, (tipped - 1) * e1 + 1)

        if train.spoiled:
            for plane in range(1 + mixing):
                lowest = (along if plane else turned) * e2
                _advance(states, plane * imaginary, orders, lowest, sine, square, e1, e2)
                store(states, plane * imaginary, load(states, plane * imaginary + _M) * (1 - 2 * plane))
            # Order k needs k TRs in the transverse plane to reach an echo.
            orders = min(orders + 1, pulses_left - pulse, states.shape[1] - 1)
            # Their number mostly stays the same, and so does the limit for the highest.
            if orders != limited_orders:
                limited_orders = orders
                highest_limit = train.tolerance * exp(rate2 * (-train.shortest_tr_ms * (orders - 1)))
            limit = highest_limit
            while orders > 1 and not any_less(limit, _size(states, (orders - 1) * _ORDER, mixing * imaginary)):
                orders -= 1
                limit *= e2
        else:
            store(states, 0, turned * e2 + _FLOOR)
            store(states, imaginary, along * e2 + _FLOOR)
        if mixing:
            angle = df * tr - pulses[3, pulse]
            _precess(states, imaginary, orders, cos_turns(angle), cos_turns(angle - 0.25))
    return orders


@inline
def _prepare(states: np.ndarray, orders: int, effect: np.ndarray) -> None:
    """Crush what is transverse. Every order of Z keeps the same share, and only order 0 recovers."""
    kept = load(effect, 0)
    for base in (0, states.size // 2):
        for at in range(base, base + orders * _ORDER, _ORDER):
            store(states, at, 0.0)
            store(states, at + _M, 0.0)
            store(states, at + _Z, load(states, at + _Z) * kept)
    store(states, _Z, load(states, _Z) + load(effect, WIDTH))


@inline
def _advance(
    states: np.ndarray, base: int, orders: int, lowest: Lanes, sine: Lanes, square: Lanes, e1: Lanes, e2: Lanes
) -> None:
    """Flip, relax and dephase one plane's orders from 1 on, in one pass. `lowest` moves up into p(1)."""
    sum_to_change, z_to_change = 0 - square * e2, sine * e2
    z_to_z, sum_to_z = e1 - 2 * square * e1, -0.5 * sine * e1
    rising, top = lowest, base + orders * _ORDER
    for at in range(base + _ORDER, top, _ORDER):
        p, m, z = load(states, at), load(states, at + _M), load(states, at + _Z)
        both = p + m
        change = both * sum_to_change + (z * z_to_change + _FLOOR)
        store(states, at, rising)
        store(states, at + _M - _ORDER, m * e2 + change)
        store(states, at + _Z, z * z_to_z + both * sum_to_z)
        rising = p * e2 + change
    store(states, top, rising)
    store(states, top + _M - _ORDER, 0.0)
    store(states, top + _M, 0.0)
    store(states, top + _Z, 0.0)


@inline
def _size(states: np.ndarray, at: int, other_plane: int) -> Lanes:
    total = splat(0.0)
    for offset in range(at, at + _ORDER, WIDTH):
        total += absolute(load(states, offset)) + absolute(load(states, offset + other_plane))
    return total


@inline
def _turn(real: Lanes, imag: Lanes, cosine: Lanes, sine: Lanes) -> tuple[Lanes, Lanes]:
    return real * cosine - imag * sine, imag * cosine + real * sine


@inline
def _precess(states: np.ndarray, imaginary: int, orders: int, cosine: Lanes, sine: Lanes) -> None:
    """Turn p forwards and m, a conjugate, backwards."""
    # One Newton step to unit length: an error here would act as a false T2.
    unit = 1.5 - 0.5 * (cosine * cosine + sine * sine)
    cosine, sine = cosine * unit, sine * unit
    for at in range(0, orders * _ORDER, _ORDER):
        real, imag = _turn(load(states, at), load(states, at + imaginary), cosine, sine)
        store(states, at, real)
        store(states, at + imaginary, imag)
        imag, real = _turn(load(states, at + _M + imaginary), load(states, at + _M), cosine, sine)
        store(states, at + _M, real)
        store(states, at + _M + imaginary, imag)
