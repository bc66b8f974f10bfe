"""A batch's shape is right, or absent."""

import pytest
import torch
import transformers
from torch import nn

import jetgov
from jetgov._batch import Batch, Layout, layout_of, read_batch

IDS, FLOATS = torch.ones(2, 5, dtype=torch.long), torch.ones(2, 5, 8)
IMAGES, BOXES = torch.ones(2, 3, 8, 8), torch.ones(7, 4)
TEXT = Batch(rows=2, length=5, tokens=10)


def read(*args, layout=None, **kwargs):
    return read_batch(args, kwargs, layout or Layout())


def test_text_is_found_by_its_name_or_its_type():
    assert read(labels=IDS[:, :3], input_ids=IDS) == TEXT
    assert read(input_ids=None, inputs_embeds=FLOATS) == TEXT
    assert read(transformers.BatchEncoding({"input_ids": IDS})) == TEXT
    assert read(input_ids=torch.ones(2, 4, 5, dtype=torch.long)) == Batch(2, 5, 40)
    assert (read(FLOATS), read(["some text"]), read([])) == (Batch(2), Batch(), Batch())


@pytest.mark.parametrize("shape", [(5, 5), (1, 5), (1, 1, 5, 5), (2, 3), (3, 2, 8)])
def test_a_mask_a_target_or_a_state_leaves_the_text_as_it_is(shape):
    assert read(IDS, torch.ones(shape)) == TEXT


@pytest.mark.parametrize("layout", [Layout(), Layout(channels=3)])
def test_images_outrank_what_comes_before_them(layout):
    for labels in (BOXES, BOXES[:3], BOXES.long(), torch.ones(7, 17, 3), torch.ones(7, 1, 2, 2)):
        assert read({"a": labels, "img": IMAGES}, layout=layout) == Batch(2)


def test_masks_are_told_from_images_by_their_channels_or_give_none():
    masks = torch.ones(7, 1, 8, 8)
    assert read(masks, IMAGES, layout=Layout(channels=3)) == Batch(2)
    assert read(masks, IMAGES[:, :1], layout=Layout(channels=1)) == Batch()
    assert read(masks[:2], IMAGES[:, :1], layout=Layout(channels=1)) == Batch(2)


def test_a_list_of_images_has_a_row_for_each():
    layout = layout_of(nn.Sequential(nn.Conv2d(3, 8, 1), nn.Conv2d(8, 8, 1)))
    images = [torch.ones(3, 8, width) for width in range(5, 10)]
    assert read(images, [{"boxes": BOXES}] * 5, layout=layout) == Batch(5)
    assert read(images[0], layout=layout) == read([FLOATS] * 5, layout=layout) == Batch()


def test_inputs_with_no_rows_in_common_give_none():
    nodes, edges = torch.ones(30, 16), torch.ones(2, 90, dtype=torch.long)
    assert read(nodes, edges) == read(edges, nodes) == read(BOXES, FLOATS) == Batch()


@pytest.mark.parametrize(
    ("layer", "batch"),
    [
        (nn.GRU(4, 4), Batch(tokens=10)),
        (nn.LSTMCell(4, 4), Batch(tokens=10)),
        (nn.TransformerEncoderLayer(4, 1, 4), Batch(tokens=10)),
        (nn.GRU(4, 4, batch_first=True), TEXT),
        (nn.TransformerEncoderLayer(4, 1, 4, batch_first=True), TEXT),
    ],
)
def test_a_model_that_may_take_time_first_has_only_its_tokens(layer, batch):
    layout = layout_of(nn.Sequential(nn.Conv2d(3, 1, 1), layer))
    assert read(IDS, layout=layout) == read(input_ids=IDS, layout=layout) == batch
    assert read(FLOATS, layout=layout).rows == batch.rows
    assert read(IMAGES, layout=layout) == Batch(2)


def test_a_time_first_loop_reports_its_tokens_and_no_shape(governor):
    model = nn.Sequential(nn.Embedding(2, 4), nn.RNN(4, 4))
    with jetgov.training():
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            model(IDS)[0].sum().backward()
            optimizer.step()
    assert governor.lease().shapes == [(None, 10)] * 2
    assert not {"batch_size", "seq_len"} & governor.lease().workloads[-1].keys()
