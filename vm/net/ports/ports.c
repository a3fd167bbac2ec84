#include "vm/net/ports/ports.h"

#include <pthread.h>

#include "util/report.h"
#include "vm/net/ports/forward.h"

struct entry {
	struct forward *forward;
	struct port_use use;
	char *lasting; /* as it was written, if every start is to publish it; else NULL */
};

struct ports {
	struct vm *vm;
	pthread_mutex_t lock;
	struct entry entries[PORTS_LIMIT];
	size_t count;
};

DEFINE_AUTO(ports_free, struct ports *)

static struct entry *add(struct ports *ports, const struct port_spec *spec, struct port_use use,
			 struct err *err)
{
	struct forward *forward = NULL;

	if (ports->count == PORTS_LIMIT)
		err_set(err, ERR_INVALID, "a sandbox can forward at most %d ports", PORTS_LIMIT);
	else
		forward = forward_open(spec, use.is_auth && streq(spec->host, "127.0.0.1"), err);
	if (!forward)
		return NULL;
	ports->entries[ports->count] = (struct entry){ forward, use };
	return &ports->entries[ports->count++];
}

static void close_entry(struct entry *entry)
{
	forward_close(entry->forward);
	free(entry->lasting);
}

static struct entry *add_lasting(struct ports *ports, const char *text, struct err *err)
{
	struct port_spec spec;
	struct entry *entry = port_spec_publish(text, &spec, err)
				      ? add(ports, &spec, (struct port_use){ 0 }, err)
				      : NULL;

	if (entry)
		entry->lasting = xstrdup(text);
	if (entry && !spec.host_port)
		report_note("port %u of the guest is on port %u here", spec.guest_port,
			    forward_spec(entry->forward)->host_port);
	return entry;
}

struct ports *ports_create(const char *const *published, const char *const *guest_ports,
			   struct err *err)
{
	AUTO(ports_free) struct ports *ports = xcalloc(1, sizeof(*ports));
	struct port_spec spec;

	pthread_mutex_init(&ports->lock, NULL);
	for (; published && *published; published++)
		if (!add_lasting(ports, *published, err))
			return NULL;
	for (; guest_ports && *guest_ports; guest_ports++)
		if (!port_spec_guest(*guest_ports, &spec, err) ||
		    !add(ports, &spec, (struct port_use){ 0 }, err))
			return NULL;
	return take_ptr(&ports);
}

bool ports_attach(struct ports *ports, struct vm *vm, struct err *err)
{
	bool attached = true;

	pthread_mutex_lock(&ports->lock);
	ports->vm = vm;
	for (size_t i = 0; attached && i < ports->count; i++)
		attached = forward_attach(ports->entries[i].forward, vm, err);
	pthread_mutex_unlock(&ports->lock);
	return attached;
}

void ports_free(struct ports *ports)
{
	if (!ports)
		return;
	while (ports->count)
		close_entry(&ports->entries[--ports->count]);
	pthread_mutex_destroy(&ports->lock);
	free(ports);
}

int64_t ports_last_client(struct ports *ports)
{
	int64_t last = 0;

	pthread_mutex_lock(&ports->lock);
	for (size_t i = 0; i < ports->count; i++) {
		int64_t own = forward_last_client(ports->entries[i].forward);

		last = MAX(last, own);
	}
	pthread_mutex_unlock(&ports->lock);
	return last;
}

static void describe(const struct entry *entry, cJSON *array)
{
	const struct port_spec *spec = forward_spec(entry->forward);
	cJSON *object = json_add_object(array, NULL);

	json_add_string(object, "kind",
			spec->from_guest     ? "guest"
			: entry->use.is_auth ? "auth"
					     : "published");
	json_add_string(object, "host", spec->host);
	json_add_int(object, "hostPort", spec->host_port);
	json_add_int(object, "guestPort", spec->guest_port);
}

void ports_describe(struct ports *ports, cJSON *array)
{
	pthread_mutex_lock(&ports->lock);
	for (size_t i = 0; i < ports->count; i++)
		describe(&ports->entries[i], array);
	pthread_mutex_unlock(&ports->lock);
}

/* No published port is 0, and no use that is looked for is empty, so either may be left zero. */
static size_t close_matching(struct ports *ports, struct port_use use, uint16_t host_port,
			     const struct forward *spared)
{
	size_t before = ports->count;

	ports->count = 0;
	for (struct entry *entry = ports->entries; entry < ports->entries + before; entry++) {
		const struct port_spec *spec = forward_spec(entry->forward);
		bool matches = spec->host_port == host_port ||
			       (use.is_auth && entry->use.is_auth) ||
			       (use.holder && entry->use.holder == use.holder);

		if (matches && !spec->from_guest && entry->forward != spared)
			close_entry(entry);
		else
			ports->entries[ports->count++] = *entry;
	}
	return before - ports->count;
}

size_t ports_close_used(struct ports *ports, struct port_use use)
{
	pthread_mutex_lock(&ports->lock);
	size_t count = close_matching(ports, use, 0, NULL);
	pthread_mutex_unlock(&ports->lock);
	return count;
}

size_t ports_close_at(struct ports *ports, uint16_t host_port)
{
	pthread_mutex_lock(&ports->lock);
	size_t count = close_matching(ports, (struct port_use){ 0 }, host_port, NULL);
	pthread_mutex_unlock(&ports->lock);
	return count;
}

/* An auth port that is already as wanted keeps its connections. One in the way makes room. */
static const struct entry *reuse_auth_port(struct ports *ports, const struct port_spec *wanted)
{
	for (size_t i = 0; i < ports->count; i++) {
		const struct port_spec *spec = forward_spec(ports->entries[i].forward);

		if (!ports->entries[i].use.is_auth || spec->host_port != wanted->host_port)
			continue;
		if (spec->guest_port == wanted->guest_port && streq(spec->host, wanted->host))
			return &ports->entries[i];
		close_matching(ports, ports->entries[i].use, 0, NULL);
	}
	return NULL;
}

bool ports_publish(struct ports *ports, const struct port_spec *spec, struct port_use use,
		   cJSON *array, struct err *err)
{
	pthread_mutex_lock(&ports->lock);

	const struct entry *entry = use.is_auth ? reuse_auth_port(ports, spec) : NULL;

	if (!entry)
		entry = add(ports, spec, use, err);

	bool published = entry && forward_attach(entry->forward, ports->vm, err);

	if (published)
		describe(entry, array);
	else if (entry)
		close_entry(&ports->entries[--ports->count]);
	if (published && use.is_auth)
		close_matching(ports, use, 0, entry->forward);
	pthread_mutex_unlock(&ports->lock);
	return published;
}

bool ports_publish_lasting(struct ports *ports, const char *text, struct err *err)
{
	pthread_mutex_lock(&ports->lock);

	const struct entry *entry = add_lasting(ports, text, err);
	bool published = entry && forward_attach(entry->forward, ports->vm, err);

	if (entry && !published)
		close_entry(&ports->entries[--ports->count]);
	pthread_mutex_unlock(&ports->lock);
	return published;
}

void ports_list_lasting(struct ports *ports, struct strlist *texts)
{
	pthread_mutex_lock(&ports->lock);
	for (size_t i = 0; i < ports->count; i++)
		if (ports->entries[i].lasting)
			strlist_add(texts, ports->entries[i].lasting);
	pthread_mutex_unlock(&ports->lock);
}
