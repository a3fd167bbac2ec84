#include "sandbox/ready.h"

#include <signal.h>
#include <sodium.h>
#include <sys/stat.h>

#include "image/store.h"
#include "sandbox/named.h"
#include "sandbox/spec_vm.h"
#include "sandbox/unnamed.h"
#include "util/child.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/stock.h"
#include "util/text.h"
#include "vm/snapshot/ready.h"

/* A throwaway one listens here from its launch until it is taken. */
#define TAKE_SOCKET "take"
#define KEPT_PREFIX "kept-"

struct ready_owner {
	struct owner *claim;
	struct owner_launch launch;
};

static char *ready_root(void)
{
	return store_state_path("ready", &(struct err){ 0 });
}

/* Call with the guard held. */
static void sweep(const char *root, struct strlist *dirs)
{
	struct err ignored;

	store_list(root, dirs, &ignored);
	for (size_t i = dirs->count; i--;) {
		if (owner_is_alive(dirs->items[i]))
			continue;
		remove_tree(dirs->items[i], &ignored);
		strlist_remove(dirs, i);
	}
}

void ready_sweep(void)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(free) char *root = ready_root();
	AUTO(close) int guard =
		root && path_exists(root) ? owner_guard(root, &(struct err){ 0 }) : -1;

	if (guard >= 0)
		sweep(root, &dirs);
}

cJSON *ready_list(void)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(free) char *root = ready_root();
	cJSON *rows = cJSON_CreateArray();
	struct err ignored;

	ready_sweep();
	named_list(&dirs, &ignored);
	unnamed_list_all(&dirs, &ignored);
	if (root)
		store_list(root, &dirs, &ignored);
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO(free) char *purpose = ready_note_read(dirs.items[i]);
		cJSON *row = purpose && owner_is_alive(dirs.items[i]) ? json_add_object(rows, NULL)
								      : NULL;

		if (row) {
			json_add_string(row, "for", purpose);
			json_add_string(row, "path", dirs.items[i]);
		}
	}
	return rows;
}

/* Call with the guard held. */
static struct owner *claim_new(const char *root, const char *prefix, struct err *err)
{
	AUTO(free) char *dir = xasprintf("%s/%s%08x", root, prefix, randombytes_random());

	return owner_claim(dir, err);
}

struct sandbox_spec ready_spec_of(const struct sandbox_spec *spec)
{
	const struct network_options network = spec_network_options(spec);
	struct sandbox_spec part = { .record.of_gateway = spec->record.of_gateway };

	for (const struct spec_field *field = spec_fields; field->key; field++)
		if (skip_prefix(field->key, "image.") || skip_prefix(field->key, "machine.") ||
		    skip_prefix(field->key, "downloads.") || field == SPEC_FIELD(directory) ||
		    field == SPEC_FIELD(grants.network) || field == SPEC_FIELD(grants.upstream_ca))
			spec_copy_field(&part, spec, field);
	if (network_needs_proxy(&network))
		part.grants.proxy = SWITCH_ON;
	return part;
}

static bool prepare_kept(struct ready_owner *ready, const struct sandbox_spec *spec,
			 const struct start_options *options, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec part = ready_spec_of(spec);
	AUTO(cJSON_Delete) cJSON *news =
		spec_write(&part, ready->claim->dir, err) &&
				start_launch(ready->claim, options, &ready->launch, err)
			? launch_await(&ready->launch, err)
			: NULL;

	/* With a spec it would be a sandbox as soon as it has moved. */
	return news && spec_remove(ready->claim->dir, err);
}

static struct owner *claim_kept(struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(free) char *root = store_state_path("ready", err);
	AUTO(close) int guard = root ? owner_guard(root, err) : -1;

	if (guard < 0)
		return NULL;
	sweep(root, &dirs);
	return claim_new(root, KEPT_PREFIX, err);
}

struct ready_owner *ready_owner_make(const struct sandbox_spec *spec, struct start_options options,
				     const char *purpose, ready_fill_fn *fill, const void *source)
{
	AUTO(ready_owner_free) struct ready_owner *ready = xmalloc(sizeof(*ready));
	struct err err = { 0 };

	*ready = (struct ready_owner){ claim_kept(&err), LAUNCH_INIT };
	options.name = "ready";
	options.ready = READY_KEPT;
	if (ready->claim && fill(ready->claim->dir, source, &err) &&
	    prepare_kept(ready, spec, &options, &err)) {
		ready_note_write(ready->claim->dir, purpose);
		return take_ptr(&ready);
	}
	report_event("cannot make a VM ready for %s: %s", purpose, err.message);
	return NULL;
}

void ready_owner_free(struct ready_owner *ready)
{
	if (!ready)
		return;
	if (ready->launch.pid > 0) {
		kill(ready->launch.pid, SIGKILL);
		child_wait(ready->launch.pid);
	}
	owner_launch_release(&ready->launch);
	if (ready->claim)
		remove_tree(ready->claim->dir, &(struct err){ 0 });
	owner_release(ready->claim);
	free(ready);
}

void ready_owner_drop(void *ready)
{
	ready_owner_free(ready);
}

bool ready_owner_move_in(struct ready_owner *ready, struct owner *claim)
{
	AUTO(free) char *root = path_parent(claim->dir);

	/* A sweep must not open one lock and then judge the other's directory by it. */
	AUTO(close) int guard = ready ? owner_guard(root, &(struct err){ 0 }) : -1;

	if (guard < 0 || !os_exchange(ready->claim->dir, claim->dir))
		return false;

	int lock = claim->lock;

	ready_note_remove(claim->dir);
	claim->lock = ready->claim->lock;
	ready->claim->lock = lock;
	return true;
}

static cJSON *give_order(struct owner_launch *launch, cJSON *order)
{
	struct err failure = { 0 };

	json_add_bool(order, "debug", report_debugging());
	launch_send(launch, order);

	cJSON *description = start_await(launch, &failure);

	if (!description)
		report_debug("the ready VM did not start: %s", failure.message);
	return description;
}

cJSON *ready_owner_start(struct ready_owner *ready, const struct owner *claim)
{
	cJSON *order = cJSON_CreateObject();

	json_add(order, "home", json_from_any_text(claim->dir));
	return give_order(&ready->launch, order);
}

bool ready_owner_become(struct ready_owner *ready, const char *name,
			const struct sandbox_spec *spec)
{
	struct err ignored;
	AUTO(owner_release) struct owner *claim = ready ? named_claim_new(name, &ignored) : NULL;
	AUTO(spec_release) struct sandbox_spec own = spec_copy(spec);
	AUTO(cJSON_Delete) cJSON *description =
		claim && ready_owner_move_in(ready, claim) && spec_write(&own, claim->dir, &ignored)
			? ready_owner_start(ready, claim)
			: NULL;

	if (claim && !description)
		named_remove(claim, &ignored);
	return description != NULL;
}

/* The start checks that the VM itself fits. This covers the rest of what the process has. */
static char *throwaway_prefix(const struct sandbox_spec *part)
{
	AUTO(cJSON_Delete) cJSON *object = spec_to_json(part, false);
	AUTO(buf_release) struct buf text = { 0 };
	const char *confine = getenv("ESQ_CONFINE");
	struct stat program = { 0 };
	mode_t mask = umask(0);

	umask(mask);
	stat(os_self_exec_path(), &program);
	json_print(&text, object);
	buf_printf(&text, "%llu %lld %o %d %s", (unsigned long long)program.st_ino,
		   (long long)program.st_mtime, (unsigned)mask, (int)getegid(),
		   confine ? confine : "");
	return xasprintf("exec-%.16s-", short_digest(text.data, text.len).text);
}

static bool has_room(const struct strlist *dirs, const char *prefix)
{
	size_t waiting = 0;

	for (size_t i = 0; i < dirs->count; i++) {
		AUTO(free) char *socket = path_join(dirs->items[i], TAKE_SOCKET);

		if (path_exists(socket))
			waiting += skip_prefix(path_name(dirs->items[i]), prefix)
					   ? READY_THROWAWAYS_MAX
					   : 1;
	}
	return waiting < READY_THROWAWAYS_MAX;
}

void ready_throwaway_leave(const struct sandbox_spec *spec)
{
	AUTO(spec_release) struct sandbox_spec part = ready_spec_of(spec);
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(owner_launch_release) struct owner_launch launch = LAUNCH_INIT;
	AUTO(free) char *prefix = throwaway_prefix(&part);
	AUTO(free) char *root = ready_root();
	struct err ignored;
	AUTO(close) int guard = root ? owner_guard(root, &ignored) : -1;

	if (guard < 0)
		return;
	sweep(root, &dirs);

	AUTO(owner_release) struct owner *claim =
		has_room(&dirs, prefix) ? claim_new(root, prefix, &ignored) : NULL;
	AUTO(free) char *socket = claim ? path_join(claim->dir, TAKE_SOCKET) : NULL;

	if (claim && spec_write(&part, claim->dir, &ignored) &&
	    (launch.channel = os_unix_listen(socket)) >= 0)
		start_launch(claim, &(struct start_options){ .ready = READY_THROWAWAY }, &launch,
			     &ignored);
}

static cJSON *throwaway_order(const struct sandbox_spec *spec)
{
	AUTO(strlist_release) struct strlist variables = { 0 };
	cJSON *order = cJSON_CreateObject();

	strlist_add_all(&variables, (const char *const *)environ);
	json_add(order, "env", json_from_any_texts(&variables));
	json_add(order, "cwd", json_from_any_text(spec->directory));
	return order;
}

static bool take_throwaway(const char *dir, struct sandbox_spec *spec, int *line)
{
	AUTO(free) char *socket = path_join(dir, TAKE_SOCKET);
	AUTO(owner_launch_release) struct owner_launch launch = { -1, os_unix_connect(socket), -1 };
	struct err ignored;

	/* It answers only the first who connects. */
	AUTO(cJSON_Delete) cJSON *news =
		launch.channel < 0 ? NULL : launch_await(&launch, &ignored);
	AUTO(cJSON_Delete) cJSON *description = news && spec_write(spec, dir, &ignored)
							? give_order(&launch, throwaway_order(spec))
							: NULL;

	if (description)
		*line = take_fd(&launch.channel);
	return description != NULL;
}

struct client *ready_throwaway_take(struct sandbox_spec *spec, int *line)
{
	AUTO(spec_release) struct sandbox_spec part = ready_spec_of(spec);
	AUTO(strlist_release) struct strlist dirs = { 0 };
	AUTO(free) char *prefix = throwaway_prefix(&part);
	AUTO(free) char *root = ready_root();

	if (root)
		list_dir_paths(root, prefix, &dirs, &(struct err){ 0 });
	for (size_t i = 0; i < dirs.count; i++)
		if (take_throwaway(dirs.items[i], spec, line))
			return client_new(dirs.items[i]);
	return NULL;
}

static bool await_starter(struct owner *owner)
{
	AUTO(free) char *socket = path_join(owner->dir, TAKE_SOCKET);

	ready_note_write(owner->dir, "esq exec");

	/* It must not keep the directory of the command that left it busy. */
	bool is_taken = chdir("/") == 0 && owner_accept_starter(owner, now_ms() + STOCK_IDLE_MS);

	ready_note_remove(owner->dir);
	unlink(socket);
	return is_taken;
}

static bool take_surroundings(const cJSON *order)
{
	static struct strlist variables;
	AUTO(free) char *cwd = json_to_any_text(json_get(order, "cwd"));

	if (!json_to_any_texts(json_get(order, "env"), &variables))
		return false;
	environ = (char **)strlist_vector(&variables);
	return cwd && chdir(cwd) == 0;
}

bool ready_await_taker(struct owner *owner, struct start_options *options)
{
	bool is_kept = options->ready == READY_KEPT;
	AUTO(cJSON_Delete) cJSON *order =
		is_kept || await_starter(owner) ? owner_await_order(owner) : NULL;
	AUTO(free) char *home = json_to_any_text(json_get(order, "home"));

	if (order)
		report_set_debugging(cJSON_IsTrue(json_get(order, "debug")));
	if (!is_kept)
		return order && take_surroundings(order);
	if (!home)
		return false;
	owner_move(owner, home);
	options->name = path_name(owner->dir);
	options->ready = READY_NOT;
	return true;
}
