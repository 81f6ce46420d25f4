"""One vendor and several lenders on loopback. The lenders run in this process."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pandas as pd
from parties import Notes, normal
from processes import Organisation, free_port, wait_until

import fedscreen
from fedscreen import FedscreenError, Observer
from fedscreen.config import loading
from fedscreen.jobs.stability import InitiatorStability, ParticipantColumns
from fedscreen.link import certificates
from fedscreen.link.channel import Channel
from fedscreen.mpc.session import greet
from fedscreen.party import route
from fedscreen.party.service import Service
from fedscreen.privacy.disclosure import LEARNT, REQUEST

ROWS = 600
IDS = {"id": [f"k{n}" for n in range(ROWS)]}
STANDING = 'allow = ["stability", "vif"], max_jobs = 99'


class Market:
    """`partners` holds, for each lender, the lines of its table in the vendor's TOML."""

    def __init__(self, root, names=("first", "second")):
        self.vendor = Organisation(root, "vendor")
        self.toml = self.vendor.folder / "vendor.toml"
        self.address = f"127.0.0.1:{free_port()}"
        self.lenders = {name: Organisation(root, name) for name in names}
        self.partners = dict.fromkeys(names, f"policy = {{ {STANDING} }}")
        self.table = pd.DataFrame(IDS | normal("a b", ROWS))
        self.baseline = fedscreen.baseline(self.table[["a", "b"]], bins=3, observer=Observer())
        self.notes = Notes()
        for name, lender in self.lenders.items():
            lender.configure(f'connect = "{self.address}"')
            (lender.folder / "peer.crt").write_bytes(
                (self.vendor.folder / "vendor.crt").read_bytes()
            )
            self.install(name)
        self.publish(self.table)
        self.configure()

    def install(self, name):
        certificate = (self.lenders[name].folder / f"{name}.crt").read_bytes()
        (self.vendor.folder / f"{name}.crt").write_bytes(certificate)

    def publish(self, table):
        table.to_parquet(self.vendor.folder / "next")
        (self.vendor.folder / "next").replace(self.vendor.folder / "data.parquet")

    def configure(self, data='path = "data.parquet"', **changes):
        """A change to None removes the partner."""
        self.partners |= changes
        text = (
            f'[link]\nkey = "vendor.key"\ncertificate = "vendor.crt"\nlisten = "{self.address}"\n'
        )
        text += f'[data]\n{data}\nid = "id"\ncolumns = ["a", "b"]\n[compute]\nscratch = "tmp"\n'
        for name, lines in self.partners.items():
            if lines is not None:
                text += f'[[partners]]\nname = "{name}"\ncertificate = "{name}.crt"\n{lines}\n'
        self.toml.with_suffix(".new").write_text(text)
        self.toml.with_suffix(".new").replace(self.toml)

    @contextmanager
    def serving(self, jobs=None):
        service = Service(partial(loading.load_participant, self.toml, {}), None, self.notes, jobs)
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(service.run)
            try:
                wait_until(lambda: running.done() or self.said(self.address))
                yield running
            finally:
                service._enough.set()

    def said(self, words):
        return [note for note in self.notes if words in note]

    def config(self, name):
        return self.lenders[name].folder / f"{name}.toml"

    def ask(self, name):
        """The features that a job of `stability` compares, or the cause of its failure."""
        try:
            result = fedscreen.stability(
                self.baseline, config=self.config(name), observer=Observer()
            )
        except FedscreenError as error:
            return "unpinned" if "not the one pinned there" in str(error) else str(error.cause)
        return [feature.name for feature in result.record.features if not feature.reason_code]

    def screen(self, name):
        ours = pd.DataFrame(IDS | normal("x", ROWS))
        options = {"id": "id", "config": self.config(name), "observer": Observer()}
        return fedscreen.screen(ours, **options).record

    @contextmanager
    def stalled(self, name):
        """A lender's channel and the offer, in a job that goes no further by itself."""
        link = loading.load(self.config(name), {}).link
        with (
            route.over_network(link, certificates.load(link), Observer()) as way,
            way.pipe() as pipe,
        ):
            channel = Channel(pipe, "initiator", {*LEARNT, REQUEST})
            try:
                greet(channel, "initiator", None, Observer())
                channel.send(InitiatorStability(None, None, False))
                yield channel, channel.receive(ParticipantColumns)
            finally:
                channel.close()

    def offer(self, name):
        """The columns on offer, or the cause of a refusal. It costs no job."""
        try:
            with self.stalled(name) as (_, offer):
                return list(offer.names)
        except FedscreenError as error:
            return "unpinned" if "not the one pinned there" in str(error) else str(error.cause)

    def copies(self):
        """The vendor's folders in scratch: one for each copy of the data, and for each job."""
        return list(self.vendor.scratch.glob("fedscreen-*"))

    def jobs_left(self):
        return {one.name: one.jobs_left for one in fedscreen.status(self.toml).partners}
