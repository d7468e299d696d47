"""More requests than connections."""

import time
from concurrent.futures import ThreadPoolExecutor

from psycopg_pool import ConnectionPool

from tendril.core.db.connections import POOL_WAIT_SECONDS, Turnstile


def test_a_queue_that_moves_is_served_however_long_it_is(postgres):
    def request(_):
        connection = get_connection()
        time.sleep(POOL_WAIT_SECONDS / 16)
        pool.putconn(connection)
        return True

    with ConnectionPool(postgres.url, min_size=1, timeout=POOL_WAIT_SECONDS) as pool, ThreadPoolExecutor(20) as threads:
        pool.wait()
        get_connection = Turnstile(pool.getconn)
        assert all(threads.map(request, range(20)))


def test_a_queue_that_stands_still_is_refused_together(postgres):
    with ConnectionPool(postgres.url, min_size=1, timeout=1) as pool, ThreadPoolExecutor(20) as threads:
        with pool.connection(timeout=60):
            get_connection = Turnstile(pool.getconn)
            requests = [threads.submit(get_connection) for _ in range(20)]
            assert all(request.exception() for request in requests)
            assert pool.get_stats()["requests_errors"] < 20
        pool.putconn(get_connection())
