from irispipe import Graph


def test_a_frame_that_the_bus_lost_whole_is_black_and_keeps_its_place():
    graph = Graph("lost").add("emitter", "iris.emitter", data="builtin:shapes", count=3)
    graph.add("bus", "aer.arbiter", input="emitter.firings", policy="collide", rate_hz=10)
    graph.add("imager", "iris.imager", input=["bus", "emitter.exposures"])
    pictures = graph.collect("imager").run().outputs["imager"]
    assert [picture.t_us for picture in pictures] == [20_000, 40_000, 60_000]
    assert {(it.pixels.shape, it.pixels.max()) for it in pictures} == {((32, 32), 0)}
