import random

from jetgov._shape import TypicalShape


def reported(passes):
    """What is announced over steps of one pass each, as (step, batch size, length)."""
    shape, announced = TypicalShape(), []
    for number, (rows, length) in enumerate(passes, 1):
        for change in (lambda: shape.add_pass(rows, length), shape.end_step):  # noqa: B023
            if change():
                announced.append((number, *shape.features.values()))
    return announced


def test_a_fixed_shape_is_announced_once():
    assert reported([(8, 128)] * 500) == [(1, 8, 128)]


def test_dynamic_padding_settles_in_four_steps():
    lengths = random.Random(0).choices(range(20, 80), k=2000)
    assert reported((8, length) for length in [70, 40, 30, 60, *lengths]) == [
        (1, 8, 70),
        (4, 8, 50),
    ]


def test_a_short_last_batch_is_not_the_batch_size():
    assert reported([(8, 10), (8, 10), (3, 10)] * 100) == [(1, 8, 10)]


def test_length_grouping_is_corrected_once():
    sawtooth = [(8, length) for length in range(120, 20, -2)]
    assert reported(sawtooth * 20) == [(1, 8, 120), (4, 8, 117), (104, 8, 71)]


def test_only_a_lasting_change_is_announced():
    short, long = [(8, 32)], [(8, 128)]
    assert reported(short * 54 + long * 50 + short * 100) == [(1, 8, 32)]
    assert reported(short * 54 + long * 200) == [(1, 8, 32), (154, 8, 128)]


def test_images_have_no_length():
    assert reported([(16, None)] * 200) == [(1, 16)]
