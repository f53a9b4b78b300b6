import shutil

import pytest

from standwatch.plugin import Permanent


async def test_the_first_read_already_has_cpu_memory_and_the_root_disk(plugins):
    cpu, memory, root, *_ = seen = await plugins.observe("host")
    assert (cpu.name, memory.name, root.name, root.labels) == ("cpu", "memory", "disk", {"mount": "/"})
    assert all(0 <= each.value <= 100 for each in seen)
    usage = shutil.disk_usage("/")
    assert root.value == pytest.approx(100 * usage.used / (usage.used + usage.free), abs=2)


async def test_a_named_mount_that_is_missing_is_a_failed_read(plugins):
    with pytest.raises(Permanent, match="no-such-disk"):
        await plugins.observe("host", mounts=["no-such-disk"])
