/* Any bytes after the handshake give whole messages within the limit, and text that is UTF-8. */
#include "tests/fuzz/fuzz.h"

#include "serve/http/websocket.h"
#include "util/os.h"
#include "util/text.h"

#define MAX_MESSAGE 200

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct websocket_message message;
	int ends[2];

	if (!os_socketpair(ends))
		abort();

	struct websocket *ws = websocket_new(
		ends[0], size % 2 ? WEBSOCKET_SERVER : WEBSOCKET_CLIENT, MAX_MESSAGE, data, size);

	close(ends[1]);
	while (!websocket_ended(ws))
		while (websocket_next(ws, &message))
			assert(message.len <= MAX_MESSAGE &&
			       (message.binary || utf8_valid(message.data, message.len)));
	websocket_free(ws);
	close(ends[0]);
	return 0;
}
