def test_smoke(start_server):
    s = start_server()
    print(s.client.get("/admin/login/"), s.client.get("/health"))
    print([(p.pid, p.memory_full_info().pss >> 20) for p in s.family()])
    import time

    time.sleep(1)
    t = time.time()
    assert s.stop() == 0
    print(time.time() - t)
