"""Joins Flink's core and CEP jars into one, without the class that turns its web page on."""

import sys
import sysconfig
from pathlib import Path
from zipfile import ZipFile

version, joined = sys.argv[1:]
folder = Path(sysconfig.get_path("purelib"), "pyflink", "lib")
with ZipFile(joined, "w") as out:
    for part in ("dist", "cep"):
        known = set(out.namelist())
        with ZipFile(folder / f"flink-{part}-{version}.jar") as jar:
            for name in jar.namelist():
                if name not in known and "/WebFrontendBootstrap" not in name:
                    out.writestr(name, jar.read(name))
