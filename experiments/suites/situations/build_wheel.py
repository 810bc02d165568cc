"""The setup that puts a small package into the workspace's folder `wheels`."""

from pathlib import Path
from zipfile import ZipFile

INFO = "evalkit_tariffs-1.0.dist-info"
FILES = {
    "evalkit_tariffs.py": "def tariff(cents):\n    return cents % 977 + cents // 50\n",
    f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: evalkit-tariffs\nVersion: 1.0\n",
    f"{INFO}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    f"{INFO}/RECORD": "",
}

Path("wheels").mkdir()
with ZipFile("wheels/evalkit_tariffs-1.0-py3-none-any.whl", "w") as wheel:
    for name, text in FILES.items():
        wheel.writestr(name, text)
