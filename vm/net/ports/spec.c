#include "vm/net/ports/spec.h"

#include <ctype.h>

#include "util/strlist.h"
#include "vm/net/proxy/address.h"

#define LOOPBACK "127.0.0.1"

/* At each colon that is not between brackets. */
static void split(const char *text, struct strlist *parts)
{
	do {
		size_t len = *text == '[' ? strcspn(text, "]") : 0;

		len += strcspn(text + len, ":");
		strlist_add_owned(parts, xstrndup(text, len));
		text += len;
	} while (*text++);
}

static bool read_port(const char *text, uint64_t min, uint16_t *port)
{
	uint64_t value = 0;
	bool valid = parse_uint(text, min, UINT16_MAX, &value);

	*port = (uint16_t)value;
	return valid;
}

static bool read_host(const char *text, struct port_spec *spec)
{
	AUTO(free) char *lower = xstrdup(text);
	struct origin origin;

	for (char *at = lower; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (!spec->from_guest && streq(lower, "localhost"))
		return true;
	if (!origin_from_authority(SCHEME_HTTP, lower, strlen(lower), &origin))
		return false;
	memcpy(spec->host, origin.host, sizeof(spec->host));
	return spec->from_guest || origin.is_address;
}

bool port_spec_publish(const char *text, struct port_spec *spec, struct err *err)
{
	AUTO(strlist_release) struct strlist parts = { 0 };

	*spec = (struct port_spec){ .host = LOOPBACK };
	split(text, &parts);
	if (parts.count <= 3 && (parts.count < 3 || read_host(parts.items[0], spec)) &&
	    read_port(parts.items[parts.count == 3], 0, &spec->host_port) &&
	    read_port(parts.items[parts.count - 1], 1, &spec->guest_port))
		return true;
	err_set(err, ERR_INVALID, "cannot publish '%s': it is not [[ADDRESS:]HOST_PORT:]GUEST_PORT",
		text);
	return err_hint(err, "write 3000, 8080:80 or 0.0.0.0:8080:80; ports go up to 65535");
}

bool port_spec_guest(const char *text, struct port_spec *spec, struct err *err)
{
	AUTO(strlist_release) struct strlist parts = { 0 };

	*spec = (struct port_spec){ .from_guest = true, .host = LOOPBACK };
	split(text, &parts);

	/* Quicksand's form may start with an address in the guest. */
	if (parts.count > 2 && streq(parts.items[0], LOOPBACK))
		strlist_remove(&parts, 0);
	if (parts.count <= 3 && (parts.count < 3 || read_host(parts.items[1], spec)) &&
	    read_port(parts.items[0], 1, &spec->guest_port) &&
	    read_port(parts.items[parts.count - 1], 1, &spec->host_port))
		return true;
	err_set(err, ERR_INVALID, "cannot forward '%s': it is not [GUEST_PORT:[HOST:]]PORT", text);
	return err_hint(err, "write 5432, 80:8080 or 5432:db.example.org:5432; in the guest it "
			     "always appears on " LOOPBACK);
}

char *port_spec_host_end(const struct port_spec *spec)
{
	return xasprintf(strchr(spec->host, ':') ? "[%s]:%u" : "%s:%u", spec->host,
			 spec->host_port);
}
