/* A stage's steps. The key of each is made of the disk before it and all that its task is given. */
#include "vm/build/builder.h"

#include <inttypes.h>

#include "image/sha256.h"
#include "mux/pack/pack.h"
#include "util/report.h"
#include "vm/build/setup.h"

/* Where the guest gets it, which the caller frees. NULL if it has no content to send. */
static char *input_dir(const struct builder *builder, const struct build_step *step, size_t index)
{
	const struct build_input *input = &step->inputs[index];

	if (input->kind == INPUT_FILES)
		return xasprintf(BUILD_INPUTS "/%zu", index);
	if (input->kind == INPUT_SECRET && input->target && builder_secret(builder, input->id))
		return xasprintf(BUILD_SECRETS "/%zu", index);
	return NULL;
}

static void add_mount_words(const struct builder *builder, const struct build_step *step,
			    size_t index, struct strlist *words)
{
	const struct build_input *input = &step->inputs[index];
	AUTO(free) char *dir = input_dir(builder, step, index);

	if (dir) {
		strlist_add_all(words,
				STRINGS("bind", input->target, dir, input->writable ? "rw" : "ro"));
	} else if (input->kind == INPUT_CACHE) {
		strlist_add_all(words, STRINGS("cache", input->target));
		strlist_add(words, short_digest(input->id, strlen(input->id)).text);
		strlist_printf(words, "%" PRIu64 ":%" PRIu64 ":%" PRIo64, input->uid, input->gid,
			       input->mode);
	} else if (input->kind == INPUT_TMPFS) {
		strlist_add_all(words, STRINGS("tmpfs", input->target, ""));
		strlist_printf(words, "%s%s", input->size ? "size=" : "",
			       input->size ? input->size : "");
	}
}

static bool is_run(const struct build_step *step)
{
	return step->instruction->kind == INSTRUCTION_RUN;
}

static void add_task_words(const struct builder *builder, const struct build_step *step,
			   struct strlist *words)
{
	if (!is_run(step)) {
		strlist_add_all(words, STRINGS("build-place", step->path, step->user, step->mode));
		return;
	}
	strlist_add_all(words,
			STRINGS("build-run", step->user, step->path, step->offline ? "none" : ""));
	for (size_t i = 0; i < step->input_count; i++)
		add_mount_words(builder, step, i, words);
	strlist_add(words, "--");
	strlist_add_all(words, strlist_vector(&step->argv));
}

static void add_to_key(struct buf *key, const struct strlist *words)
{
	buf_printf(key, "%zu:", words->count);
	for (size_t i = 0; i < words->count; i++)
		buf_add(key, words->items[i], strlen(words->items[i]) + 1);
}

/* Without values, it still says which secrets there are. */
static void add_variables(const struct builder *builder, const struct build_step *step,
			  bool with_values, struct strlist *env)
{
	for (size_t i = 0; i < step->env.count; i++)
		strlist_put_env(env, step->env.items[i]);
	for (size_t i = 0; i < step->input_count; i++) {
		const struct build_input *input = &step->inputs[i];
		const struct build_secret *secret =
			input->variable ? builder_secret(builder, input->id) : NULL;

		if (!secret)
			continue;

		AUTO(free) char *assignment =
			xasprintf("%s=%s", input->variable,
				  with_values ? buf_str(&secret->value) : secret->id);

		strlist_put_env(env, assignment);
	}
}

/* It reads all of the step's files, and may send them to the guest on the way. */
static bool make_key(struct builder *builder, const struct stage_disk *disk,
		     const struct build_step *step, bool send, struct sha256 *key, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(strlist_release) struct strlist env = { 0 };
	AUTO(buf_release) struct buf all = { 0 };

	strlist_add(&words, disk->result.id.text);
	add_task_words(builder, step, &words);
	add_variables(builder, step, false, &env);
	add_to_key(&all, &words);
	add_to_key(&all, &env);

	/* Or an ENV could pose as a secret, and get what was built with it. */
	add_to_key(&all, &step->env);
	for (size_t i = 0; i < step->input_count; i++) {
		AUTO(free) char *dir = input_dir(builder, step, i);

		if (dir && !builder_send_input(builder, step, &step->inputs[i], send ? dir : NULL,
					       &all, err))
			return false;
	}
	*key = sha256_bytes(all.data, all.len);
	return true;
}

static void announce(const struct build_step *step, const char *remark)
{
	const struct instruction *instruction = step->instruction;

	report_note("%s:%u: %s%s %.60s", instruction->file, instruction->line, remark,
		    instruction->keyword, instruction->text);
}

static bool place_files(struct builder *builder, const struct build_step *step, struct err *err)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(buf_release) struct buf said = { 0 };

	add_task_words(builder, step, &words);

	struct process_spec spec = task_spec(strlist_vector(&words), false);

	spec.timeout_ms = 0;
	if (!task_run(vm_spawn(builder->vm, &spec, err), NULL, 0, &said, err))
		return false;
	builder->vm_is_online &= !said.len;
	return true;
}

static bool run_command(struct builder *builder, const struct build_step *step, struct err *err)
{
	struct network *network = vm_info(builder->vm)->network;
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(strlist_release) struct strlist env = { 0 };
	AUTO(setup_release) struct setup setup = { .action = "finish the RUN", .show = true };
	struct err refusal = { 0 };

	add_task_words(builder, step, &words);
	if (!step->offline)
		network_add_env(network, &env);
	add_variables(builder, step, true, &env);

	const struct process_spec spec = {
		.argv = strlist_vector(&words),
		.env = strlist_vector(&env),
		.env_is_whole = true,
		.cwd = "/",
		.task = true,
	};

	if (setup_start(&setup, builder->vm, spec, err) && setup_finish(&setup, err))
		return true;
	if (strstr(buf_str(&setup.output), strerror(ENOSPC)))
		return err_hint(err, "give the build more room with --disk-size");
	return !network_all_succeeded(network, &refusal) &&
	       err_hint(err, "%.300s; --allow lets the build reach more", refusal.message);
}

static bool run_step(struct builder *builder, struct stage_disk *disk,
		     const struct build_step *step, bool online, struct err *err)
{
	struct sha256 key;

	announce(step, "");
	return builder_boot(builder, disk, online, err) &&
	       make_key(builder, disk, step, true, &key, err) &&
	       (is_run(step) ? run_command : place_files)(builder, step, err) &&
	       builder_freeze(builder, disk, err) &&
	       steps_keep(builder->store, key.hex, disk->image->id, &disk->result, err);
}

/* Files of other stages come first, so that this one's VM starts only once. */
static bool run_steps(struct builder *builder, struct stage_disk *disk, size_t first,
		      struct err *err)
{
	const struct build_stage *stage = disk->stage;
	bool online = false;

	for (size_t i = first; i < stage->count; i++) {
		const struct build_step *step = &stage->steps[i];

		online |= is_run(step);
		for (size_t j = 0; j < step->input_count; j++)
			if (step->inputs[j].from &&
			    !builder_fetch_input(builder, &step->inputs[j], err))
				return instruction_blame(step->instruction, err);
	}
	for (size_t i = first; i < stage->count; i++)
		if (!run_step(builder, disk, &stage->steps[i], online, err))
			return instruction_blame(stage->steps[i].instruction, err);
	return true;
}

static bool may_be_cached(const struct build_choices *choices, const struct build_step *step)
{
	return !choices->no_cache &&
	       (!choices->fresh_from_line || step->instruction->line < choices->fresh_from_line);
}

bool builder_make_stage(struct builder *builder, const struct build_stage *stage, struct err *err)
{
	struct stage_disk *disk = &builder->disks[stage->index];
	size_t done = 0;

	if (!builder_begin_disk(builder, stage, err))
		return false;
	for (;
	     done < stage->count && may_be_cached(&builder->request->choices, &stage->steps[done]);
	     done++) {
		const struct build_step *step = &stage->steps[done];
		AUTO(step_result_release) struct step_result result = { 0 };
		struct sha256 key;

		if (!make_key(builder, disk, step, false, &key, err))
			return instruction_blame(step->instruction, err);

		AUTO(close) int hold = steps_find(builder->store, key.hex, &result);

		if (hold < 0)
			break;
		announce(step, "cached: ");
		if (!builder_set_disk(builder, disk, &result, err))
			return false;
	}
	return run_steps(builder, disk, done, err);
}
