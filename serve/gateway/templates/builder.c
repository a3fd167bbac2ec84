#include "serve/gateway/templates/builder.h"

#include <poll.h>
#include <sys/stat.h>

#include "image/base.h"
#include "sandbox/named.h"
#include "sandbox/spec_vm.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/templates/builtin.h"
#include "serve/gateway/templates/pull.h"
#include "serve/gateway/templates/recipe.h"
#include "serve/gateway/templates/source.h"
#include "serve/gateway/templates/start_command.h"
#include "serve/gateway/templates/uploads.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"
#include "util/thread.h"
#include "vm/build/import.h"
#include "vm/history.h"

#define LOG_FD STDERR_FILENO
#define CHECKPOINT "template"
#define WATCH_MS 500

struct build {
	struct build_job job;
	const char *step; /* for an error that names none */
	char *work, *home, *base;
	char *folder; /* the key's, or that of esq's own templates */
	struct store store;
	struct vm_options options;
	struct template_source *parent; /* NULL if it starts from an image */
	struct template_recipe recipe;
	cJSON *outcome;
};

static void build_release(struct build *build)
{
	free(build->work);
	free(build->home);
	free(build->base);
	free(build->folder);
	store_close(&build->store);
	template_source_close(build->parent);
	template_recipe_release(&build->recipe);
	cJSON_Delete(build->outcome);
}
#define auto_build_release build_release

/* The caller reads the log, and is not to learn where the host keeps things. */
static char *without_host_folders(const char *text)
{
	struct buf shown = { 0 };

	while (*text) {
		const char *rest = NULL;

		for (size_t i = 0; !rest && i < gateway.host_folders.count; i++)
			rest = skip_prefix(text, gateway.host_folders.items[i]);
		buf_add(&shown, rest ? "..." : text, rest ? strlen("...") : 1);
		text = rest ? rest : text + 1;
	}
	return buf_detach(&shown);
}

static void log_line(enum report_level level, const char *text)
{
	static _Atomic size_t bytes;

	if (level < REPORT_NOTE)
		return;

	AUTO(free) char *line = without_host_folders(text);
	size_t len = strlen(line) + 20, before = (bytes += len) - len;

	if (before + len <= BUILD_LOG_MAX_BYTES)
		build_log_write(LOG_FD, level == REPORT_WARNING, line);
	else if (before <= BUILD_LOG_MAX_BYTES)
		build_log_write(LOG_FD, true, "the log is full, and the build goes on without it");
}

static void log_progress(const char *label, uint64_t done, uint64_t total)
{
	static _Atomic int64_t next;

	if (!label || now_ms() < next)
		return;
	next = now_ms() + 5000;
	report_note("%s: %s%s%s", label, format_size(done).text, total ? " of " : "",
		    total ? format_size(total).text : "");
}

/* QEMU ends with this process. The template's removal takes the log away first. */
static void *watch(void *dir)
{
	int64_t deadline = now_ms() + BUILD_TIMEOUT_MS;
	struct stat st;

	while (fstat(LOG_FD, &st) == 0 && st.st_nlink && ms_until(deadline))
		poll(NULL, 0, WATCH_MS);
	if (ms_until(deadline))
		build_remove(dir);
	else
		build_fail(dir, "the build took more than 4 hours", NULL);
	_exit(EXIT_FAILURE);
}

static const char *parent_name(const cJSON *request)
{
	const char *image = text_at(request, "fromImage");

	if (image && (streq(image, E2B_BASE_IMAGE) || streq(image, E2B_BASE_IMAGE ":latest")))
		return BASE_TEMPLATE;
	return text_at(request, "fromTemplate");
}

static bool read_job(struct build *build, struct err *err)
{
	const struct build_job *job = &build->job;
	struct vm_options *options = &build->options;
	const char *parent = parent_name(job->request);

	build->work = path_join(job->dir, BUILD_WORK);
	build->home = path_join(job->dir, BUILD_CONTENT);
	build->base = path_join(build->work, "base");
	build->folder = job->key ? stored_folder(job->key) : path_parent(job->dir);
	build->outcome = cJSON_CreateObject();
	if (!spec_vm_options(&gateway.base, options, err) ||
	    !store_open(&build->store, &options->store, err) || !make_dirs(build->work, err))
		return false;
	options->network.proxy = true;
	options->cpus = (unsigned)number_of(job->details, "cpus");
	options->memory_mib = (unsigned)number_of(job->details, "memoryMiB");
	return !parent || (build->parent = template_source_open(job->key, parent, true, err));
}

/* A snapshot's disk is its image with the checkpoint's layers on top. */
static bool pin_parent(const struct build *build, struct err *err)
{
	const struct template_source *parent = build->parent;
	const char *tag = text_at(parent->outcome, "checkpoint");
	struct image *image = parent->image;

	if (!json_get(parent->outcome, "isSnapshot"))
		return pin_create(image, build->base, err);

	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		checkpoint_open(parent->home, tag, err);

	if (!checkpoint)
		return false;
	for (size_t i = 0; i < checkpoint->layers.count; i++)
		if (!image_add_layer(image, checkpoint->layers.items[i], err))
			return false;
	spec_set_text(&image->id, short_digest(parent->home, strlen(parent->home)).text);
	json_strings(json_get(parent->outcome, "env"), &image->env);
	return pin_create(image, build->base, err);
}

static struct image *open_operators_image(const struct build *build, struct err *err)
{
	const char *name = gateway.base_image ? gateway.base_image : DEBIAN_IMAGE;
	const struct store store = store_choosing(&build->store, DEBIAN_IMAGE);
	struct vm_options options = build->options;

	options.disk_mib = 0;
	if (streq(name, DEBIAN_IMAGE) && !import_debian_if_missing(&store, &options, err))
		return NULL;
	*err = (struct err){ 0 };
	return import_open(&store, &options, name, err);
}

static bool pin_base(const struct build *build, struct err *err)
{
	struct store keys_own = build->store;

	if (build->parent)
		return pin_parent(build, err);
	keys_own.state = build->folder;

	AUTO(image_close) struct image *image =
		build->job.key ? pull_image(&keys_own, &build->options, build->job.request, err)
			       : open_operators_image(build, err);

	return image && pin_create(image, build->base, err);
}

/* An image, or a snapshot of a sandbox of one, has no user of ours yet. */
static bool make_recipe(struct build *build, const char *context, struct err *err)
{
	const cJSON *inherited = build->parent ? build->parent->outcome : NULL;
	const cJSON *steps = json_get(build->job.request, "steps");
	struct upload_shape shapes[TEMPLATE_STEPS_MAX] = { 0 };

	template_recipe_begin(&build->recipe, text_at(inherited, "user"),
			      text_at(inherited, "workdir"));
	return uploads_unpack(steps, build->work, context, shapes, err) &&
	       template_recipe_add(&build->recipe, steps, shapes, err);
}

/* The file system takes a share of the disk too. */
static bool check_disk(const struct build *build, const struct image *image, uint64_t free_mib,
		       struct err *err)
{
	uint64_t wanted = free_mib ? tree_size(image->dir) + free_mib * MIB : 0;
	uint64_t needed = MAX(image->disk_bytes, wanted + wanted / 20);

	if (needed <= build->options.disk_mib * MIB)
		return true;
	err_set(err, ERR_INVALID, "the template needs a disk of %s, and a sandbox has %s",
		format_size(needed).text, format_size(build->options.disk_mib * MIB).text);
	return err_hint(err, "the operator sets that with `esq gateway --disk-size`");
}

/* The steps are cached in the key's folder, and the image appears in the work folder. */
static struct image *run_steps(const struct build *build, const char *context, struct err *err)
{
	AUTO(image_close) struct image *base = pin_open(build->base, err);
	AUTO(strlist_release) struct strlist arguments = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };
	struct store store = build->store;

	if (!base || !check_disk(build, base, 0, err))
		return NULL;
	strlist_printf(&arguments, BASE_ARGUMENT "=%s", build->base);
	strlist_add(&names, BASE_ARGUMENT);
	store.cache = build->folder;
	store.state = build->work;

	const struct build_request request = {
		.name = "template",
		.file = &build->recipe.file,
		.choices = { .dir = context,
			     .no_cache = cJSON_IsTrue(json_get(build->job.request, "force")),
			     .fresh_from_line = build->recipe.first_forced,
			     .only_allowed = build->job.key },
		.arguments = &arguments,
		.typed_arguments = &names,
		.recipe = &(struct recipe_options){ 0 },
		.disk_mib = build->options.disk_mib,
	};
	AUTO(free) char *entry = build_image_from_file(&store, &build->options, &request, err);

	return entry ? base_read(entry, err) : NULL;
}

static void describe(struct build *build, const struct image *image)
{
	const cJSON *commands = build->job.request;
	cJSON *outcome = build->outcome;

	if (!start_command_exists(commands) && build->parent)
		commands = build->parent->outcome;
	json_add_string(outcome, "user", build->recipe.user);
	json_add_string(outcome, "workdir", build->recipe.workdir);
	json_add_strings(outcome, "env", strlist_vector(&image->env));
	json_add_string(outcome, "startCmd", text_at(commands, "startCmd"));
	json_add_string(outcome, "readyCmd", text_at(commands, "readyCmd"));
	json_add_int(outcome, "diskMiB", (int64_t)build->options.disk_mib);
	if (build->job.key || start_command_exists(commands)) {
		json_add_int(outcome, "cpus", build->options.cpus);
		json_add_int(outcome, "memoryMiB", build->options.memory_mib);
	}
}

static bool make_image(struct build *build, struct err *err)
{
	AUTO(free) char *context = path_join(build->work, "context");
	AUTO(free) char *pin = pinned_image_dir(build->home);
	AUTO(image_close) struct image *image =
		make_recipe(build, context, err) ? run_steps(build, context, err) : NULL;

	if (!image ||
	    !check_disk(build, image, (uint64_t)number_of(build->job.details, "freeDiskMiB"), err))
		return false;

	/* The gateway chooses these for each command. */
	free(take_ptr(&image->user));
	free(take_ptr(&image->workdir));
	describe(build, image);
	return pin_create(image, pin, err);
}

static struct process *spawn(void *vm, const struct process_spec *spec, struct err *err)
{
	return vm_spawn(vm, spec, err);
}

/* With no start command, the boot still proves the image, and leaves its warm snapshot. */
static bool start_and_freeze(struct build *build, struct err *err)
{
	AUTO(free) char *pin = pinned_image_dir(build->home);
	AUTO(free) char *ca_file = named_ca_file(build->home);
	struct vm_options options = build->options;

	options.image = pin;
	options.make_image = NULL;
	options.home = build->home;
	options.network.ca_file = ca_file;
	options.keeps_background_jobs = true;
	report_note("starting the template");

	AUTO(vm_stop) struct vm *vm = vm_start(&options, err);
	const struct start_command start = { build->outcome, NULL, true, spawn, vm };

	if (!vm || !start_command_exists(build->outcome))
		return vm;
	json_add_string(build->outcome, "checkpoint", CHECKPOINT);
	return start_command_run(&start, err) && vm_checkpoint(vm, CHECKPOINT, err);
}

static bool run_build(struct build *build, struct err *err)
{
	const char *own_name = text_at(build->job.details, "name");

	if (own_name)
		report_note("building the template '%s', which happens only once", own_name);
	if (!read_job(build, err))
		return false;

	/* The holder of a turn may be waiting for one of esq's own. */
	AUTO(close) int turn = own_name ? -1 : build_await_turn(err);
	AUTO(free) char *disk = disk_dir(build->home);

	if ((!own_name && turn < 0) || !pin_base(build, err) || !make_image(build, err))
		return false;
	build->step = "finalize";
	if (!start_and_freeze(build, err) || !remove_tree(disk, err))
		return false;
	json_add_int(build->outcome, "bytes", (int64_t)tree_size(build->home));
	report_note("the template is ready");
	return build_succeed(build->job.dir, build->outcome, err);
}

static void note_failure(const struct build *build, const struct err *err)
{
	AUTO(free) char *whole =
		xasprintf("%s%s%s", err->message, *err->hint ? "; " : "", err->hint);
	AUTO(free) char *message = without_host_folders(whole);
	const char *number = skip_prefix(message, RECIPE_FILE ":");
	AUTO(free) char *step = number ? xstrndup(number, strspn(number, "0123456789")) : NULL;

	report_warning("%s", message);
	build_fail(build->job.dir, message, step && !streq(step, "0") ? step : build->step);
}

/* The build that had its tags is no longer needed. */
static void tidy(const struct build *build)
{
	AUTO(free) char *template_dir = path_parent(build->job.dir);
	AUTO(close) int lock = stored_lock(build->folder, &(struct err){ 0 });

	if (lock >= 0)
		stored_tidy(build->folder, path_name(template_dir));
}

bool template_builder_main(void)
{
	static const struct report_sink sink = { .line = log_line, .progress = log_progress };
	AUTO(build_release) struct build build = { .step = "base" };
	struct err err = { 0 };
	AUTO(cJSON_Delete) cJSON *job = build_job_receive(&build.job, &err);

	if (!job)
		return false;
	report_set_sink(&sink);

	bool built =
		thread_create(NULL, watch, (void *)build.job.dir, &err) && run_build(&build, &err);

	if (!built)
		note_failure(&build, &err);
	template_source_close(take_ptr(&build.parent));
	if (build.job.key && build.folder)
		tidy(&build);
	return built;
}
