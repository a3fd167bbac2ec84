#include "sandbox/lifecycle.h"

#include <time.h>

#include "image/pin.h"
#include "sandbox/named.h"
#include "sandbox/spec_file.h"
#include "sandbox/spec_vm.h"
#include "sandbox/unnamed.h"
#include "util/clock.h"
#include "util/files.h"
#include "vm/build/prepare.h"
#include "vm/history.h"

/* Another command may start or stop the sandbox between our look and our act. */
#define MAX_RACES 5

/* A killed owner keeps its lock and its socket for a moment. */
#define DYING_MS 2000

/* Its parent is the agent. Any user may read these; the kernel's threads and the dead have none. */
static const char find_no_program[] =
	"read -r agent </proc/$PPID/cmdline\n"
	"for process in /proc/[0-9]*; do\n"
	"  words=; read -r words <$process/cmdline\n"
	"  [ $process = /proc/$$ ] || [ \"${words:-$agent}\" = \"$agent\" ] || exit 1\n"
	"done\n";

static struct image *check_and_prepare(const struct sandbox_spec *spec, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	struct vm_options options;

	return spec_check(spec, err) && spec_vm_options(spec, &options, err) &&
			       store_open(&store, &options.store, err)
		       ? prepare_choose(&store, &options, err)
		       : NULL;
}

static bool write_first_spec(const struct sandbox_spec *spec, const char *home, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec own = spec_copy(spec);

	if (!own.directory)
		own.directory = xstrdup("/");
	own.record.created_at = time(NULL);
	spec_unset(&own, SPEC_FIELD(record.forked_from));
	spec_unset(&own, SPEC_FIELD(record.is_imported));
	spec_unset(&own, SPEC_FIELD(record.set_aside));
	return spec_write(&own, home, err);
}

bool create_named(const char *name, const struct sandbox_spec *spec, const struct image *image,
		  struct err *err)
{
	AUTO(image_close) struct image *prepared = image ? NULL : check_and_prepare(spec, err);
	AUTO(owner_release) struct owner *owner =
		image || prepared ? named_claim_new(name, err) : NULL;
	AUTO(free) char *pin = owner ? pinned_image_dir(owner->dir) : NULL;

	if (!owner)
		return false;
	if (pin_create(image ? image : prepared, pin, err) &&
	    write_first_spec(spec, owner->dir, err) && start_claimed(owner, NULL, err))
		return true;
	named_remove(owner, &(struct err){ 0 });
	return false;
}

struct owner *create_unnamed(const struct sandbox_spec *spec, bool is_private, struct err *err)
{
	AUTO(owner_release) struct owner *owner =
		is_private ? unnamed_claim_private(err) : unnamed_claim(err);

	if (!owner || write_first_spec(spec, owner->dir, err))
		return take_ptr(&owner);
	unnamed_remove(owner, false);
	return NULL;
}

cJSON *start_unnamed(const struct sandbox_spec *spec, const struct start_options *options,
		     struct err *err)
{
	AUTO(owner_release) struct owner *owner = create_unnamed(spec, false, err);
	cJSON *description = owner ? start_owner(owner, options, err) : NULL;

	if (owner && !description)
		remove_tree(owner->dir, &(struct err){ 0 });
	return description;
}

static bool ends_within(const struct client *client, int64_t ms)
{
	AUTO(close) int lock = owner_open_lock(client->dir);

	return owner_wait_for_end(lock, now_ms() + ms);
}

bool claim_if_stopped(const struct client *client, struct owner **owner, struct err *err)
{
	*owner = NULL;
	while (client->name && !(*owner = named_claim_stopped(client->dir, err))) {
		if (err->kind != ERR_CONFLICT)
			return false;

		/* The lock's holder may be only another command, or an owner that is ending. */
		AUTO(cJSON_Delete) cJSON *status =
			client_request(client, "GET", "/esq/v1/status", NULL, err);

		if (status || !ends_within(client, DYING_MS))
			return status != NULL;
	}
	return true;
}

bool start_claimed(const struct owner *owner, const char *checkpoint, struct err *err)
{
	const struct start_options options = { path_name(owner->dir), checkpoint };
	AUTO(cJSON_Delete) cJSON *description = start_owner(owner, &options, err);

	return description != NULL;
}

bool ensure_running(const struct client *client, struct err *err)
{
	for (int races = 0; races < MAX_RACES; races++) {
		AUTO(owner_release) struct owner *owner = NULL;

		if (!claim_if_stopped(client, &owner, err))
			return false;
		if (owner)
			return start_claimed(owner, NULL, err);

		AUTO(cJSON_Delete) cJSON *health =
			client_request(client, "GET", "/health", NULL, err);

		if (health)
			return true;
		if (!ends_within(client, CLIENT_STOP_WAIT_MS))
			break;
	}
	return false;
}

struct owner *stop_and_claim(const struct client *client, bool force, struct err *err)
{
	struct owner *owner = NULL;

	for (int races = 0; races < MAX_RACES; races++)
		if (!claim_if_stopped(client, &owner, err) || owner ||
		    !client_stop(client, force, err))
			break;
	return owner;
}

bool guest_runs_programs(const struct client *client)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_string(body, "command", find_no_program);
	json_add_string(body, "cwd", "/");

	AUTO(cJSON_Delete) cJSON *result =
		client_request(client, "POST", "/exec", body, &(struct err){ 0 });

	return !json_int(json_get(result, "exitCode"), 0, 0, &(int64_t){ 0 });
}
