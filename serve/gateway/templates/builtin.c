#include "serve/gateway/templates/builtin.h"

#include <inttypes.h>
#include <sys/file.h>

#include "image/base.h"
#include "sandbox/spec_vm.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/templates/guest_files.h"
#include "serve/gateway/templates/launch.h"
#include "serve/gateway/templates/stored.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define INTERPRETER_MEMORY_MIB 1024
#define INTERPRETER_DIR "/usr/local/lib/esq-interpreter"
#define INTERPRETER_START \
	"exec sudo -E -H env \"PATH=$PATH\" python3 " INTERPRETER_DIR "/interpreter.py"
#define INTERPRETER_READY "curl -fsS --noproxy '*' http://127.0.0.1:49999/health"

bool builtin_exists(const char *name)
{
	return streq(name, BASE_TEMPLATE) || streq(name, INTERPRETER_TEMPLATE);
}

/* The first line is what the log shows of the step. */
static void add_script(cJSON *steps, const char *purpose, const char *script)
{
	cJSON *step = json_add_object(steps, NULL);
	AUTO(free) char *command = xasprintf("# %-60s\nset -e\n%s", purpose, script);

	json_add_string(step, "type", "RUN");
	json_add_strings(step, "args", STRINGS(command, "root"));
}

static void add_file(struct buf *script, const char *name, const char *text)
{
	buf_add_str(script, "printf %s ");
	text_add_shell_quoted(script, text);
	buf_printf(script, " >" INTERPRETER_DIR "/%s\n", name);
}

/* With neither fromImage nor fromTemplate, the builder starts from the operator's image. */
static cJSON *make_request(const char *name)
{
	cJSON *request = cJSON_CreateObject();
	cJSON *steps = json_add_array(request, "steps");
	AUTO(buf_release) struct buf script = { 0 };

	if (streq(name, BASE_TEMPLATE)) {
		buf_printf(&script, "%s%s", guest_packages_sh, guest_base_sh);
		add_script(steps, "install Python and the usual tools", script.data);
		return request;
	}
	buf_add_str(&script, "mkdir -p " INTERPRETER_DIR "\n");
	add_file(&script, "interpreter.py", guest_interpreter_py);
	add_file(&script, "kernel.py", guest_kernel_py);
	add_script(steps, "install Jupyter's kernel and libraries for data", guest_interpreter_sh);
	add_script(steps, "add the interpreter's server", script.data);
	json_add_string(request, "fromTemplate", BASE_TEMPLATE);
	json_add_string(request, "startCmd", INTERPRETER_START);
	json_add_string(request, "readyCmd", INTERPRETER_READY);
	return request;
}

static cJSON *make_details(const char *name)
{
	int64_t least = streq(name, INTERPRETER_TEMPLATE) ? INTERPRETER_MEMORY_MIB : 0;
	cJSON *details = cJSON_CreateObject();

	json_add_string(details, "name", name);
	json_add_int(details, "cpus", gateway.base.machine.cpus);
	json_add_int(details, "memoryMiB",
		     MAX(gateway.base.machine.memory_mib, MIN(least, gateway.limits.memory_mib)));
	return details;
}

/* An image that is imported anew under the same name is another one. */
static void add_source(struct buf *key)
{
	const struct store_options options = spec_store_options(&gateway.base);
	const char *source = gateway.base_image;
	AUTO(store_close) struct store store = { 0 };
	struct err ignored = { 0 };

	if (!store_open(&store, &options, &ignored))
		return;

	AUTO(free) char *entry = source ? base_imported_entry(&store, source) : NULL;
	AUTO(image_close) struct image *image = entry ? base_read(entry, &ignored) : NULL;

	buf_printf(key, "%s %s %s\n", store_arch(&store)->name, source ? source : "",
		   image ? image->id : "");
}

/* Its name changes with all that went into it. */
static char *find_dir(const char *name, const cJSON *request, const cJSON *details)
{
	AUTO(buf_release) struct buf key = { 0 };

	add_source(&key);
	buf_printf(&key, "%s%s%s%s%" PRId64, guest_packages_sh, guest_add_user_sh,
		   guest_provision_sh, guest_base_sh, gateway.base.machine.disk_mib);
	json_print(&key, request);
	if (text_at(request, "startCmd")) {
		buf_add_str(&key, ESQ_VERSION);
		json_print(&key, details);
	}
	return gateway_path("builtin/%s-%.16s", name, short_digest(key.data, key.len).text);
}

/* That includes one that failed, and one for other settings. */
static void remove_older(const char *parent, const char *name)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };

	list_dir_paths(parent, name, &dirs, &(struct err){ 0 });
	for (size_t i = 0; i < dirs.count; i++)
		build_remove(dirs.items[i]);
}

static bool launch_once(const char *name, const struct build_job *job, bool shows, struct err *err)
{
	AUTO(free) char *parent = path_parent(job->dir);
	AUTO(close) int lock = stored_lock(parent, err);
	enum build_status status = build_status(job->dir, NULL);

	if (lock < 0 || status == BUILD_RUNNING || status == BUILD_READY)
		return lock >= 0;
	remove_older(parent, name);
	return build_launch(job, shows, err);
}

static char *ensure_built(const char *name, bool in_builder, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *request = make_request(name);
	AUTO(cJSON_Delete) cJSON *details = make_details(name);
	AUTO(free) char *dir = find_dir(name, request, details);
	AUTO(cJSON_Delete) cJSON *outcome = NULL;
	AUTO(buf_release) struct buf last = { 0 };

	if (build_status(dir, NULL) == BUILD_READY)
		return take_ptr(&dir);
	if (!launch_once(name, &(struct build_job){ dir, NULL, details, request }, !in_builder,
			 err))
		return NULL;
	if (!build_follow(dir, in_builder ? NO_DEADLINE : now_ms() + BUILTIN_WAIT_MS, in_builder,
			  &last)) {
		err_set(err, ERR_BUSY, "the template '%s' is being built, and is now at: %.200s",
			name, buf_str(&last) + strspn(buf_str(&last), " "));
		err_hint(err, "that happens once and goes on by itself, so try again in a while");
		return NULL;
	}
	if (build_status(dir, &outcome) == BUILD_READY)
		return take_ptr(&dir);
	err_set(err, ERR_FAILED, "cannot build the template '%s': %s", name,
		outcome ? text_at(outcome, "error") : "another try has begun");
	return NULL;
}

/* `make image` puts them in the container image under their plain names. */
char *builtin_ensure(const char *name, bool in_builder, struct err *err)
{
	AUTO(free) char *given = gateway_path("builtin/%s", name);

	if (path_exists(given))
		return take_ptr(&given);
	if (!gateway.cluster.address)
		return ensure_built(name, in_builder, err);
	err_set(err, ERR_NOT_FOUND, "the template '%s' is not in this gateway's image", name);
	err_hint(err, "its operator can add it to TEMPLATES for `make image`");
	return NULL;
}
