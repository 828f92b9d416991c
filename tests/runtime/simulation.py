"""Runs a graph's drivers on a mock clock, each on its own processor, in a seeded random order."""

import random
from dataclasses import dataclass

from irispipe.measure.account import Account
from irispipe.measure.board import Board, Layout
from irispipe.measure.summary import summarise
from irispipe.runtime.driver import Driver, OffLoop, Pause, Sleep
from irispipe.runtime.flow import DirectLink, Inlet, Outlet
from irispipe.runtime.outputs import Outputs


@dataclass
class Task:
    driver: Driver
    requests: object
    resume_ns: int | None
    reply: object = None


class Simulation:
    """A blocking node spends mock time by adding to `spent_ns`, which it finds as `self.clock`."""

    def __init__(self, graph, seed=0):
        self.now_ns, self.spent_ns = 10**9, 0
        self.random = random.Random(seed)
        self.plan = plan = graph.check()
        self.board = board = Board(Layout(len(plan.nodes), len(plan.edges), 0, plan.paths()))
        outlets = [Outlet(e, board.senders[e.index]) for e in plan.edges]
        inlets = [
            Inlet(e, board.receivers[e.index], board.edge_latency[e.index]) for e in plan.edges
        ]
        self.links = list(map(DirectLink, outlets, inlets))
        self.nodes, self.tasks = {}, []
        for name, planned in plan.nodes.items():
            node = self.nodes[name] = planned.make(plan.edges, plan.deployment.base)
            node.clock = self
            node.start()
            ins = [inlet for inlet in inlets if inlet.edge.receiver == name]
            outs = [outlet for outlet in outlets if outlet.edge.sender == name]
            paths = {s: h for (s, last), h in board.path_latency.items() if last == planned.index}
            outputs = Outputs(node, planned.output_types, outs)
            counters = board.nodes[planned.index]
            driver = Driver(node, planned.index, ins, outputs, counters, paths, self.read)
            task = Task(driver, driver.run(), self.now_ns)
            self.tasks.append(task)
            for end in ins + outs:
                end.wake = lambda task=task: self.wake(task)

    def read(self):
        return self.now_ns + self.spent_ns

    def wake(self, task):
        task.resume_ns = task.resume_ns or self.now_ns

    def run(self):
        while self.tasks:
            ready = [task for task in self.tasks if task.resume_ns]
            assert ready, "deadlock"
            self.now_ns = min(task.resume_ns for task in ready)
            self.step(self.random.choice([t for t in ready if t.resume_ns == self.now_ns]))
        return summarise(self.plan, self.board, {None: Account(final=True)}, "ok", None)

    def step(self, task):
        try:
            request = task.requests.send(task.reply)
        except StopIteration:
            request = self.tasks.remove(task)
        task.driver.publish()
        task.reply, task.resume_ns = None, self.now_ns
        if request is Pause.PARK:
            task.resume_ns = None
        elif isinstance(request, Sleep):
            task.resume_ns = request.until_ns
        elif isinstance(request, OffLoop):
            task.reply = request.function()
            task.resume_ns, self.spent_ns = self.read(), 0
        for link in self.links:
            link.flush()
