/* A port that is accepted has a guest's end, and a published one an address to listen on. */
#include "tests/fuzz/fuzz.h"

#include "vm/net/ports/spec.h"
#include "vm/net/proxy/address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup(size ? (const char *)data : "", size);
	struct port_spec spec;
	struct address address;
	struct err err;

	if (port_spec_publish(text, &spec, &err))
		assert(spec.guest_port && address_parse(spec.host, &address));
	if (port_spec_guest(text, &spec, &err))
		assert(spec.guest_port && spec.host_port && *spec.host);
	return 0;
}
