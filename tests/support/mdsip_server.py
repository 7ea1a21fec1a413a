"""A loopback server that speaks mdsip, and answers as a real one was seen to."""

import re
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from native_layouts import DEVICE, EFIT_SCALARS, FINE_RHO, ZIPFIT, on_psi, ray_traced, rho_of_psi

HEADER = struct.Struct("<iihBBBBbB8i")
TEXT, IEEE_CLIENT, OK = 14, 2, 1
DTYPES = {8: "<i4", 9: "<i8", 52: "<f4", 53: "<f8"}
NOPATH, FOPENR, NOT_OPEN, NNF, NODATA = 265392114, 265392154, 265388200, 265388144, 265388258
UNKNOWN_VAR, BAD_INDEX = 265519346, 265519162
TREES = {"EFIT01", "ZIPFIT01", "NB", "NEUTRALS", "MHD", "RF", "AOT"}
POINTS = "PTDATA"


@dataclass
class Node:
    """`dims` go from dimension 0 on, so they are in the reverse of numpy's order."""

    data: object
    dims: tuple = ()
    units: str = " "
    time_units: str = " "


class StatusError(Exception):
    pass


def native_trees(shot):
    """A shot as {tree: {path: Node}}, with times in ms."""
    signals, ms = shot.signals, 1e3 * DEVICE.times
    trees = {name: {} for name in (*TREES, POINTS)}

    def put(tree, path, name, scale=1, units=" "):
        if name in signals:
            trees[tree][path] = Node(signals[name] * scale, (ms,), units)

    # The labels of ip, iptipp and bt are those of a real shot.
    put(POINTS, "ip", "ip", 1e6, "a")
    put(POINTS, "iptipp", "ip_target", 2, "vo")
    put(POINTS, "bt", "bt", 1, "t")
    put(POINTS, "vloop", "vloop", 1, "vo")
    put(POINTS, "dssdenest", "density", 1, "vo")
    a_file, g_file = (rf"\EFIT01::TOP.RESULTS.{part}EQDSK:" for part in "AG")
    for name, native in EFIT_SCALARS.items():
        put("EFIT01", a_file + native.upper(), name)
    put("EFIT01", a_file + "AMINOR", "aminor", 100, "cm")
    put("EFIT01", a_file + "WMHD", "wmhd", 1e6, "J")
    psi = np.linspace(0, 1, 65)
    trees["EFIT01"] |= {
        a_file + "ATIME": Node(ms),
        a_file + "CHISQ": Node(np.full(len(ms), 10.0), (ms,)),
        a_file + "VOLUME": Node(np.full(len(ms), 18.0), (ms,), "m^3"),
        g_file + "GTIME": Node(ms),
        g_file + "PRES": Node(on_psi(signals["pressure"], 65) * 1e3, (psi, ms), "N / m^2"),
        g_file + "QPSI": Node(on_psi(signals["q"], 65), (psi, ms)),
        g_file + "RHOVN": Node(np.tile(rho_of_psi(65), (len(ms), 1)), (psi, ms)),
    }
    rho = np.linspace(0, 1.2, 121)
    for name in ZIPFIT.keys() & signals.keys():
        fit = np.array([np.interp(rho, DEVICE.rho, row) for row in signals[name]])
        trees["ZIPFIT01"][rf"\TOP.PROFILES.{ZIPFIT[name].upper()}"] = Node(fit, (rho, ms))
    put("NB", r"\PINJ", "pinj", 1e3, "kW")
    put("NB", r"\TINJ", "tinj")
    put("NEUTRALS", r"\TOP.GASFLOW.GASA:FLOW", "gas")
    fast = np.arange(0, ms[-1])
    for name in ("n1rms", "n2rms"):
        amplitude = np.interp(fast, ms, signals[name])
        trees["MHD"][rf"\MHD::{name.upper()}"] = Node(amplitude, (fast,), "Gauss")
    power = signals["ech_power"] * 1e6
    trees["RF"] = {
        r"\TOP.ECH.TOTAL:ECHPWRC": Node(np.append(power, 0), (np.append(ms, 0),), "W"),
        r"\TOP.ECH.NUM_SYSTEMS": Node(3),
        r"\TOP.ECH.SYSTEM_1.GYROTRON.NAME": Node("Leia  "),
        r"\TOP.ECH.SYSTEM_2.GYROTRON.NAME": Node("  "),
        r"\TOP.ECH.SYSTEM_3.GYROTRON.NAME": Node("Han"),
    }
    for stem, ending in ((r"\TOP.ECH.LEIA:ECLEI", "FPWRC"), (r"\TOP.ECH.HAN:ECHAN", "DLFPWRC")):
        trees["RF"][stem + ending] = Node(power / 2, (ms,), "W")
        trees["RF"][stem + "POLANG"] = Node(110.0)
        trees["RF"][stem + "AZIANG"] = Node(np.full(len(ms), 200.0), (ms,))
    trees["AOT"]["EC.QRFE"] = Node(ray_traced(shot).T, (ms, FINE_RHO))
    return trees


class Server(socketserver.ThreadingTCPServer):
    """Change `shots` to change what it holds.

    Attributes:
        late: {expression: n}: its next n replies are held back until the client asks again.
        fatal: {expression: n}: the next n times, the connection is cut half-way through the reply.
        errors: {expression: status} that it answers with.
        admits: Whether it accepts a login.
        requests: Each (open shot, expression) that it was sent.
    """

    daemon_threads = True

    def __init__(self, shots):
        super().__init__(("127.0.0.1", 0), Session)
        self.shots = {shot.info.shot: native_trees(shot) for shot in shots}
        self.late, self.fatal, self.requests, self.mute = {}, {}, [], False
        self.errors, self.admits = {}, True
        self.url = f"mdsplus://127.0.0.1:{self.server_address[1]}"


class Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.tree, self.shot, held = None, None, b""
        with suppress(OSError, struct.error):
            self.receive()
            login = OK if self.server.admits else 0
            self.wfile.write(
                HEADER.pack(HEADER.size, login, 0, 0, 0, 0, 0, IEEE_CLIENT, 0, *[0] * 8)
            )
            while True:
                expression, count = self.receive()
                arguments = [self.receive()[0] for _ in range(count - 1)]
                self.server.requests.append((self.shot, expression))
                reply = self.answer(expression, arguments)
                if use_up(self.server.fatal, expression):
                    self.wfile.write(reply[: len(reply) // 2])
                    return
                if self.server.mute or use_up(self.server.late, expression):
                    held += reply
                else:
                    self.wfile.write(held + reply)
                    held = b""

    def receive(self):
        length, _, _, count, _, _, dtype, *_ = HEADER.unpack(self.rfile.read(HEADER.size))
        body = self.rfile.read(length - HEADER.size)
        return (body.decode() if dtype == TEXT else np.frombuffer(body, DTYPES[dtype])[0]), count

    def answer(self, expression, arguments):
        try:
            if expression == "TreeOpen($,$)":
                return pack(self.open_tree(*arguments))
            return pack(self.evaluate(expression))
        except StatusError as error:
            return pack("error", error.args[0])

    def open_tree(self, tree, shot):
        if tree not in TREES:
            return NOPATH
        if tree not in self.server.shots.get(shot, {}):
            return FOPENR
        self.tree, self.shot = self.server.shots[shot][tree], int(shot)
        return OK

    def evaluate(self, expression):
        if expression in self.server.errors:
            raise StatusError(self.server.errors[expression])
        if expression.isdigit():
            return int(expression)
        if match := re.fullmatch(r"units_of\(dim_of\((.*?)(,\d)?\)\)", expression):
            return self.node(match[1]).time_units
        if match := re.fullmatch(r"units_of\((.*)\)", expression):
            return self.node(match[1]).units
        if match := re.fullmatch(r"dim_of\((.*?)(?:,(\d))?\)", expression):
            dims, index = self.node(match[1]).dims, int(match[2] or 0)
            if index >= len(dims):
                raise StatusError(BAD_INDEX)
            return dims[index]
        return self.node(expression).data

    def node(self, path):
        if match := re.fullmatch(r'ptdata2\("(\w+)",(\d+)\)', path):
            points = self.server.shots.get(int(match[2]), {}).get(POINTS, {})
            return points.get(match[1], Node(np.array([0]), (np.array([0]),)))
        if "(" in path:
            raise StatusError(UNKNOWN_VAR)
        if self.tree is None or path not in self.tree:
            raise StatusError(NOT_OPEN if self.tree is None else NNF)
        if self.tree[path].data is None:
            raise StatusError(NODATA)
        return self.tree[path]


def use_up(counts, expression):
    if counts.get(expression, 0) > 0:
        counts[expression] -= 1
        return True
    return False


def pack(value, status=OK):
    if isinstance(value, str):
        body, dtype, size, shape = value.encode(), TEXT, len(value), ()
    else:
        dtype = 8 if np.asarray(value).dtype.kind == "i" else 52
        array = np.asarray(value, DTYPES[dtype])
        body, size, shape = array.tobytes(), 4, array.shape[::-1]
    dims = [*shape, *[0] * (8 - len(shape))]
    fields = (HEADER.size + len(body), status, size, 0, 0, 0, dtype, IEEE_CLIENT, len(shape))
    return HEADER.pack(*fields, *dims) + body


@contextmanager
def serving(shots):
    """Serve virtual shots until the block ends. The server's address is its `url`."""
    with Server(shots) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
