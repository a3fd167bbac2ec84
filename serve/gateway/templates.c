#include "serve/gateway/templates.h"

#include <inttypes.h>

#include "image/steps.h"
#include "sandbox/fork.h"
#include "sandbox/history.h"
#include "sandbox/lifecycle.h"
#include "serve/client/streams.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/ready.h"
#include "serve/gateway/templates/source.h"
#include "serve/gateway/templates/start_command.h"
#include "serve/gateway/templates/uploads.h"
#include "util/clock.h"
#include "util/files.h"
#include "vm/guest/run.h"

#define VARIABLES_FILE "/run/sandbox-variables"
#define VARIABLES_MS 60000

bool template_find(struct template *template, const char *key, const char *name, struct err *err)
{
	const struct template_source *source = template->source =
		template_source_open(key, name, false, err);

	if (!source)
		return false;

	const struct stored *stored = &source->stored;
	const cJSON *outcome = source->outcome;

	template->id = xstrdup(stored->id ? stored->id : source->name.name);
	spec_set_text(&template->alias, stored->id ? stored->name : source->name.name);
	spec_set_text(&template->user, text_at(outcome, "user"));
	spec_set_text(&template->workdir, text_at(outcome, "workdir"));
	json_strings(json_get(outcome, "env"), &template->env);
	template->cpus = number_of(outcome, "cpus");
	template->memory_mib = number_of(outcome, "memoryMiB");
	template->disk_mib = number_of(outcome, "diskMiB");
	return true;
}

static struct process *spawn(void *client, const struct process_spec *spec, struct err *err)
{
	return client_spawn(client, spec, err);
}

/* Programs that run already cannot be given variables, but may look for them in this file. */
static bool leave_variables(const struct template *template, const char *name,
			    const struct strlist *env, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	bool any_is_new = false;

	for (size_t i = 0; i < env->count; i++) {
		buf_add(&text, env->items[i], strlen(env->items[i]) + 1);
		any_is_new |= !strlist_contains(&template->env, env->items[i]);
	}
	if (!any_is_new)
		return true;

	AUTO(client_free) struct client *client = client_locate(name, err);
	const struct process_spec spec = {
		.argv = STRINGS("/bin/sh", "-c", "exec cat >" VARIABLES_FILE),
		.cwd = "/",
		.user = "root",
		.pipe_stdin = true,
		.max_output = KIB,
	};
	const struct run_io io = { text.data, text.len, .deadline = now_ms() + VARIABLES_MS };
	struct process_result result;

	return client && process_run(client_spawn(client, &spec, err), &io, &result, err) &&
	       (!result.exit_code || err_set(err, ERR_FAILED, "cannot write " VARIABLES_FILE));
}

static bool has_same_size(const struct template *template, const struct sandbox_spec *spec)
{
	return spec->machine.cpus == template->cpus &&
	       spec->machine.memory_mib == template->memory_mib;
}

/* With the memory of the template's checkpoint, or from its image if the tag is NULL. */
static bool start(const struct template *template, const char *tag, const char *name,
		  const struct sandbox_spec *spec, struct err *err)
{
	const struct template_source *source = template->source;

	if (!ready_start(template, tag, name, spec) &&
	    !(tag ? create_from_checkpoint(name, spec, source->home, tag, false, err)
		  : create_named(name, spec, source->image, err)))
		return false;
	ready_want(template, tag, spec);
	return true;
}

static bool start_snapshot(const struct template *template, const char *name,
			   const struct sandbox_spec *spec, const struct strlist *env,
			   struct err *err)
{
	const struct template_source *source = template->source;
	const char *tag = text_at(source->outcome, "checkpoint");
	bool disk_only = cJSON_IsTrue(json_get(source->outcome, "diskOnly"));

	if (!disk_only && !has_same_size(template, spec)) {
		err_set(err, ERR_INVALID,
			"the snapshot's memory is of a sandbox with cpuCount %" PRId64
			" and memoryMB %" PRId64,
			template->cpus, template->memory_mib);
		return err_hint(err, "leave both out, or use a snapshot of the file system alone");
	}
	if (!disk_only)
		return start(template, tag, name, spec, err) &&
		       leave_variables(template, name, env, err);
	if (!create_from_checkpoint(name, spec, source->home, tag, true, err))
		return false;

	AUTO(client_free) struct client *client = client_locate(name, err);

	/* It has no memory to revert to. */
	return client && history_delete(client, tag, err);
}

/* Memory fits only the machine that it came from. Any other boots, and runs the commands anew. */
static bool start_build(const struct template *template, const char *name,
			const struct sandbox_spec *spec, const struct strlist *env, struct err *err)
{
	const struct template_source *source = template->source;
	const char *tag = text_at(source->outcome, "checkpoint");

	if (tag && has_same_size(template, spec)) {
		if (start(template, tag, name, spec, err))
			return leave_variables(template, name, env, err);
		report_warning("the template %s starts slowly until it is built again: %s",
			       template->alias, err->message);
		*err = (struct err){ 0 };
	}
	if (!start(template, NULL, name, spec, err))
		return false;
	if (!tag)
		return true;

	AUTO(client_free) struct client *client = client_locate(name, err);
	const struct start_command command = { source->outcome, strlist_vector(env), false, spawn,
					       client };

	return client && leave_variables(template, name, env, err) &&
	       start_command_run(&command, err);
}

bool template_start(const struct template *template, const char *name, struct sandbox_spec *spec,
		    const struct strlist *env, struct err *err)
{
	const struct template_source *source = template->source;

	spec_set_text(&spec->image.source, template->alias ? template->alias : template->id);
	if (!(json_get(source->outcome, "isSnapshot") ? start_snapshot : start_build)(
		    template, name, spec, env, err))
		return false;
	if (source->stored.id)
		stored_count_use(&source->stored);
	return true;
}

void template_release(struct template *template)
{
	free(template->id);
	free(template->alias);
	free(template->user);
	free(template->workdir);
	strlist_release(&template->env);
	template_source_close(template->source);
}

void templates_sweep(void)
{
	AUTO(free) char *root = gateway_path("templates");
	AUTO(strlist_release) struct strlist folders = { 0 };

	store_list(root, &folders, &(struct err){ 0 });
	for (size_t i = 0; i < folders.count; i++) {
		char *folder = folders.items[i];
		AUTO(close) int lock = stored_lock(folder, &(struct err){ 0 });
		AUTO(free) char *images = path_join(folder, "images");

		if (lock >= 0)
			stored_tidy_all(folder);
		uploads_sweep(folder);
		store_sweep(images);
		steps_clean(&(struct store){ .cache = folder },
			    &(struct steps_cleanup){ STEPS_MAX_BYTES, INT64_MAX });
	}
}
