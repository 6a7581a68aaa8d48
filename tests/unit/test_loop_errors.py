import asyncio
import socket

import pytest
import uvloop

from berth.runtime.logs import log_loop_error


def test_a_write_to_a_broken_connection_is_no_error_and_other_faults_are(caplog):
    async def main():
        loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
        loop.set_exception_handler(log_loop_error)
        with theirs:
            _, writer = await asyncio.open_connection(sock=ours)
            transport = writer.transport
            transport.abort()
            await writer.wait_closed()
            with pytest.raises(RuntimeError) as late_write:
                transport.write(b"x")
        for message, error in (("broken", late_write.value), ("a bug", RuntimeError("oops"))):
            context = {"message": message, "exception": error, "transport": transport}
            loop.call_exception_handler(context)

    uvloop.run(main())
    errors = [record for record in caplog.records if record.levelname == "ERROR"]
    assert [record.getMessage().splitlines()[0] for record in errors] == ["a bug"]
