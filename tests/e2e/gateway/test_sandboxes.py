"""The control API, through E2B's real Python SDK."""


def test_life(gateway):
    box = gateway.create(metadata={"a": "b"})
    assert box.is_running()
    print(box.get_info())
    run = lambda c: gateway.esq.run("exec", box.sandbox_id, "--", "sh", "-c", c).stdout
    run("echo hi >/dev/shm/x")
    assert box.pause()
    assert not box.is_running()
    box.connect()
    assert run("cat /dev/shm/x") == "hi\n"
    print(box.fork(count=2))
    assert box.kill()
    assert not box.kill()
