#include "sandbox/portable.h"

#include <sodium.h>
#include <time.h>

#include "image/checkpoint.h"
#include "sandbox/fork.h"
#include "sandbox/history.h"
#include "sandbox/lifecycle.h"
#include "sandbox/named.h"
#include "sandbox/pause.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/qemu/accel.h"

#define OWN_TAG "exported-"
#define KEEP_DOWNLOAD_SECONDS (24 * 3600)

static bool is_own_tag(const char *tag)
{
	const char *digits = skip_prefix(tag, OWN_TAG);

	return digits && strlen(digits) == 8 && strspn(digits, "0123456789abcdef") == 8;
}

static char *capture_present(const struct client *client, struct err *err)
{
	AUTO(strlist_release) struct strlist earlier = { 0 };
	AUTO(free) char *tag = xasprintf(OWN_TAG "%08x", randombytes_random());
	AUTO(cJSON_Delete) cJSON *taken = checkpoint_list_dirs(client->dir, &earlier, err)
						  ? history_checkpoint(client, tag, err)
						  : NULL;

	for (size_t i = 0; taken && i < earlier.count; i++)
		if (is_own_tag(path_name(earlier.items[i])))
			history_delete(client, path_name(earlier.items[i]), &(struct err){ 0 });
	return taken ? take_ptr(&tag) : NULL;
}

static char *choose_checkpoint(const struct client *client, const char *tag, struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;

	/* Claiming a stopped sandbox converts checkpoints of an earlier format. */
	if (!claim_if_stopped(client, &owner, err))
		return NULL;
	if (tag)
		return xstrdup(tag);
	if (!owner)
		return capture_present(client, err);

	char *paused = pause_tag(client->dir);

	if (!paused) {
		err_set(err, ERR_NOT_RUNNING, "the sandbox '%s' is stopped", client->name);
		err_hint(err, "start it first, or export a checkpoint with --from TAG");
	}
	return paused;
}

bool export_sandbox(const struct client *client, const char *tag, struct objects *objects,
		    const char *label, struct portable_totals *totals, struct err *err)
{
	AUTO(free) char *chosen =
		portable_check_label(label, err) ? choose_checkpoint(client, tag, err) : NULL;
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		chosen ? checkpoint_open(client->dir, chosen, err) : NULL;
	struct err failure = { 0 };

	if (!checkpoint || !checkpoint_check_memory(checkpoint, err) ||
	    !portable_export(objects, &(struct portable_export){ label, client->dir, chosen },
			     totals, err))
		return false;
	if (!portable_collect(objects, NULL, &failure))
		report_warning("parts that no export needs were not removed: %s", failure.message);
	return true;
}

/* Only the machine's shape is taken, within the limits of any other sandbox. */
static bool describe_machine(struct sandbox_spec *spec, const cJSON *manifest, struct err *err)
{
	const cJSON *machine = json_get(manifest, "machine");

	spec->machine.display =
		json_string(json_get(machine, "display")) ? SWITCH_ON : SWITCH_UNSET;
	return (spec_set(spec, SPEC_FIELD(machine.cpus), json_get(machine, "cpus"), err) &&
		spec_set(spec, SPEC_FIELD(machine.memory_mib), json_get(machine, "memoryMiB"),
			 err)) ||
	       err_wrap(err, "cannot use the export's machine");
}

void import_sweep_downloads(void)
{
	AUTO(free) char *root = store_state_path("imports", &(struct err){ 0 });
	AUTO(strlist_release) struct strlist dirs = { 0 };

	if (!root)
		return;
	store_sweep(root);
	store_list(root, &dirs, &(struct err){ 0 });
	for (size_t i = 0; i < dirs.count; i++)
		if (store_last_use(dirs.items[i]) < time(NULL) - KEEP_DOWNLOAD_SECONDS)
			store_remove(dirs.items[i], false, &(struct err){ 0 });
}

static bool start_empty(const char *staging, void *context, struct err *err)
{
	(void)staging, (void)context, (void)err;
	return true;
}

static void offer_disk(const cJSON *manifest, struct err *err)
{
	/* Emulation is the weaker barrier, so an export may not choose it. */
	if (strstr(err->message, "it ran under tcg") &&
	    streq(text_of(json_get(manifest, "machine"), "accelerator"), "tcg"))
		err_hint(err, "add --accel tcg to go on under emulation, or --disk-only to boot "
			      "from its files");
	else
		err_hint(err, "add --disk-only to boot from its files, which have arrived already");
}

static bool fetch_and_start(struct objects *objects, const struct import_request *request,
			    const char *home, struct portable_totals *totals, struct err *err)
{
	const struct portable_import wanted = { request->label, home, request->disk_only, true };
	AUTO(spec_release) struct sandbox_spec spec = { .directory = xstrdup("/") };
	AUTO(cJSON_Delete) cJSON *manifest = portable_import(objects, &wanted, totals, err);

	if (!manifest || !describe_machine(&spec, manifest, err))
		return false;

	bool boots = request->disk_only || !cJSON_IsObject(json_get(manifest, "machine"));

	spec_set_text(&spec.machine.accel, request->accel);
	spec.record.is_imported = SWITCH_ON;
	if (create_from_checkpoint(request->name, &spec, home, PORTABLE_TAG, boots, err))
		return true;
	if (err->code == ERR_NO_SUCH_CHECKPOINT) {
		err_set(err, ERR_INVALID, "the export '%s' holds only an image", request->label);
		return err_hint(err, "choose one that was made from a sandbox, with --from LABEL");
	}
	if (strstr(err->hint, "--disk-only"))
		offer_disk(manifest, err);
	return false;
}

/* Before the download, which may take long. */
static bool check_request(struct objects *objects, const struct import_request *request,
			  struct err *err)
{
	AUTO(owner_release) struct owner *trial = named_claim_new(request->name, err);
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	if (!trial || !named_remove(trial, err) ||
	    !accel_parse(request->accel, &(enum accel){ ACCEL_AUTO }, err))
		return false;

	AUTO(cJSON_Delete) cJSON *manifest = portable_describe(objects, request->label, err);

	return manifest && describe_machine(&spec, manifest, err);
}

bool import_sandbox(struct objects *objects, const struct import_request *request,
		    struct portable_totals *totals, struct err *err)
{
	AUTO(free) char *root =
		named_check_name(request->name, err) ? store_state_path("imports", err) : NULL;

	if (!root || !make_dirs(root, err))
		return false;

	AUTO(close) int turn = named_take_turn(request->name);
	AUTO(free) char *home = path_join(root, request->name);

	import_sweep_downloads();

	AUTO(close) int hold = check_request(objects, request, err)
				       ? store_ensure(home, start_empty, NULL, err)
				       : -1;

	if (hold < 0 || !fetch_and_start(objects, request, home, totals, err))
		return false;
	store_remove(home, true, &(struct err){ 0 });
	return true;
}
