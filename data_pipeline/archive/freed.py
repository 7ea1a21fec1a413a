"""An archive as a campaign that has freed some actuators sees it."""

from collections.abc import Collection, Iterator

from nextshot.data_pipeline.archive.store import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.prepare.preparation import with_every_setting
from nextshot.data_pipeline.shot import Shot, ShotInfo


class FreedArchive(Archive):
    """Its shots have the freed settings, measured from their traces; only `listed` in `infos`."""

    def __init__(self, archive: Archive, device: Device, listed: Collection[int]) -> None:
        super().__init__(archive.folder, device)
        self._measured = {shot.info.shot: shot.info for shot in self.read(set(listed))}

    @property
    def infos(self) -> list[ShotInfo]:
        return [self._measured.get(info.shot, info) for info in super().infos]

    def read(self, numbers: Collection[int] | None = None) -> Iterator[Shot]:
        return (with_every_setting(self.device, shot) for shot in super().read(numbers))
