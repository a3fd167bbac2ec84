#include "cmd/doctor/doctor.h"

#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>

#include "cmd/cli/output.h"
#include "cmd/image/image.h"
#include "cmd/options/config.h"
#include "cmd/options/vm.h"
#include "image/base.h"
#include "image/fetch/wheel.h"
#include "sandbox/errors.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/qemu/accel_failure.h"
#include "vm/qemu/confine.h"

/* The downloads, what they unpack to, and a warm snapshot. */
#define COMFORTABLE_SPACE GIB

PRINTF(3, 4) static void pass(struct doctor *doctor, const char *name, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *detail = xvasprintf(format, args);
	va_end(args);
	doctor_note(doctor, name, "ok", detail, NULL);
}

static void describe_system(struct doctor *doctor)
{
	AUTO(free) char *cpu = os_cpu_identity();
	const char *model = strstr(cpu, "model name\t: ");
	const char *after = model ? strstr(model, " stepping") : NULL;
	struct utsname system = { 0 };

	model = after ? strchr(model, ':') : "";
	uname(&system);
	pass(doctor, "system", "%s %s, %ld CPUs%.*s", system.sysname, system.release,
	     sysconf(_SC_NPROCESSORS_ONLN), after ? (int)(after - model) : 0, model);
}

/* Here, so that the user sees the progress, and the checks describe what was downloaded. */
static void download(struct doctor *doctor)
{
	struct err err = { 0 };
	AUTO(image_close) struct image *image = image_open(&doctor->store, NULL, &err);

	if (!image)
		doctor_fail(doctor, "download", &err);

	/* If there is none, check_qemu says why. */
	AUTO(qemu_install_free) struct qemu_install *qemu =
		image ? qemu_install_find(&doctor->store, doctor->arch, &err) : NULL;
}

static void check_libraries(struct doctor *doctor)
{
	struct err err;

	if (lazy_load(LAZY_CURL, &err) && lazy_load(LAZY_ARCHIVE, &err) &&
	    lazy_load(LAZY_MICROHTTPD, &err) && lazy_load(LAZY_SSL, &err) &&
	    lazy_load(LAZY_UTF8PROC, &err))
		pass(doctor, "libraries",
		     "libcurl, libarchive, libmicrohttpd, OpenSSL and libutf8proc load");
	else
		doctor_fail(doctor, "libraries", &err);
}

/* The caller frees it. */
static char *nearest_existing(const char *path)
{
	char *found = xstrdup(path);

	while (!path_exists(found) && !streq(found, "/")) {
		AUTO(free) char *missing = found;

		found = path_parent(missing);
	}
	return found;
}

static void check_directory(struct doctor *doctor, const char *name, const char *path,
			    const char *variable)
{
	AUTO(free) char *existing = nearest_existing(path);
	AUTO(close) int probe = os_unnamed_file(existing);
	struct statvfs disk;
	struct err err;

	if (probe < 0 || fstatvfs(probe, &disk) < 0) {
		err_sys(&err, errno, "cannot write in %s", existing);
		err_hint(&err, "set %s to a directory of your own", variable);
		doctor_fail(doctor, name, &err);
		return;
	}

	uint64_t space = (uint64_t)disk.f_bavail * disk.f_frsize;
	AUTO(free) char *detail = xasprintf("%s, %s free", path, format_size(space).text);

	if (space < COMFORTABLE_SPACE)
		doctor_note(doctor, name, "warning", detail,
			    "free some space, or run `esq image gc`");
	else
		doctor_note(doctor, name, "ok", detail, NULL);
}

static void check_qemu(struct doctor *doctor)
{
	const char *chosen = getenv("ESQ_QEMU");
	const struct wheel *wheel = chosen && *chosen ? NULL : qemu_install_wheel(doctor->arch);
	AUTO(free) char *entry = wheel ? wheel_entry(&doctor->store, wheel) : NULL;
	struct err err;

	if (wheel && !path_exists(entry)) {
		pass(doctor, "qemu", "Quicksand's build will be downloaded on first use (%s)",
		     format_size(wheel->size).text);
		return;
	}
	doctor->qemu = qemu_install_find(&doctor->store, doctor->arch, &err);
	if (doctor->qemu)
		pass(doctor, "qemu", "%d.%d from %s: %s", doctor->qemu->version / 100,
		     doctor->qemu->version % 100, doctor->qemu->source, doctor->qemu->program);
	else
		doctor_fail(doctor, "qemu", &err);
}

/* Why Alpine has had to fall back to emulation, or NULL. The caller frees it. */
static char *earlier_failure(const struct doctor *doctor)
{
	AUTO(free) char *entry = base_entry(&doctor->store, "alpine", doctor->arch);
	AUTO(image_close) struct image *image =
		entry && doctor->qemu ? base_read(entry, &(struct err){ 0 }) : NULL;
	AUTO(free) char *note =
		image ? accel_failure_path(&doctor->store, doctor->qemu, image) : NULL;

	return note ? accel_failure_read(note) : NULL;
}

static void check_accelerator(struct doctor *doctor, enum accel wish)
{
	enum accel accel = wish;
	static const struct qemu_install unknown_qemu;
	const char *why = NULL;
	struct err err;

	if (!accel_choose(&accel, doctor->arch, doctor->qemu ? doctor->qemu : &unknown_qemu, &why,
			  &err)) {
		doctor_fail(doctor, "accelerator", &err);
		return;
	}

	AUTO(free) char *failure =
		wish == ACCEL_AUTO && !accel_is_emulated(accel) ? earlier_failure(doctor) : NULL;

	if (failure) {
		accel = accel_emulation(doctor->arch, doctor->qemu);
		why = failure;
	}

	/* Which kind of TCG it will be depends on QEMU's version. */
	const char *name = doctor->qemu ? accel_name(accel) : accel_family(accel);

	if (why) {
		AUTO(free) char *detail = xasprintf("%s, since %s", name, why);

		doctor_note(doctor, "accelerator", "warning", detail,
			    "esq works, but an emulated guest is slower and less well isolated");
	} else {
		pass(doctor, "accelerator", "%s", name);
	}
}

/* Adds what a QEMU that was taken over could do all the same. */
static void list_gaps(struct strlist *gaps, const struct guards *guards, bool script)
{
	if (!guards->calls)
		strlist_add(gaps, "without seccomp it can use the network and start processes");
	if (!guards->files)
		strlist_add(gaps, "without Landlock it can open all your files");
	if (script)
		strlist_add(gaps, "as a script it can read your files and start processes");
	if ((script || !guards->calls) && !guards->signals)
		strlist_add(gaps, "it can signal your processes");
}

static void check_confinement(struct doctor *doctor, cJSON *report)
{
	bool refused = confine_is_refused();
	bool script = doctor->qemu && confine_is_script(doctor->qemu->program);
	const struct guards guards = refused ? (struct guards){ 0 } : confine_guards();
	cJSON *object = json_add_object(report, "confinement");
	AUTO(strlist_release) struct strlist parts = { 0 };

	json_add_bool(object, "seccomp", guards.calls);
	json_add_int(object, "landlock", guards.files);
	json_add_bool(object, "script", script);
	if (refused) {
		doctor_note(doctor, "confinement", "warning", "none, since ESQ_CONFINE is off",
			    "unset it, unless your QEMU does not run confined");
		return;
	}
	list_gaps(&parts, &guards, script);
	if (!parts.count) {
		pass(doctor, "confinement", "QEMU runs under seccomp and Landlock (version %d)",
		     guards.files);
		return;
	}

	AUTO(free) char *gaps = strlist_join(&parts, "; ");
	AUTO(free) char *detail = xasprintf("QEMU is not fully confined: %s", gaps);

	doctor_note(doctor, "confinement", "warning", detail,
		    script ? "set ESQ_QEMU to the program itself"
			   : "both guards need Linux 5.13 or later, with landlock among its LSMs");
}

static void check_image(struct doctor *doctor)
{
	AUTO(free) char *entry = base_entry(&doctor->store, "alpine", doctor->arch);
	struct err err;

	if (!entry || !path_exists(entry)) {
		pass(doctor, "image", "alpine will be downloaded on first use");
		return;
	}

	AUTO(image_close) struct image *image = base_read(entry, &err);

	if (image)
		pass(doctor, "image", "alpine is in the cache");
	else
		doctor_fail(doctor, "image", &err);
}

static void print_checks(const cJSON *checks)
{
	AUTO(strlist_release) struct strlist cells = { 0 };

	for (const cJSON *check = checks->child; check; check = check->next) {
		const char *hint = json_string(json_get(check, "hint"));

		strlist_add(&cells, json_string(json_get(check, "status")));
		strlist_add(&cells, json_string(json_get(check, "name")));
		strlist_add(&cells, json_string(json_get(check, "detail")));
		if (hint) {
			strlist_add_all(&cells, STRINGS("", ""));
			strlist_printf(&cells, "hint: %s", hint);
		}
	}
	print_table(&cells, 3);
	for (const cJSON *check = checks->child; check; check = check->next) {
		const char *output = text_of(check, "output");

		if (*output)
			printf("\nThe output of '%s':\n%s%s", text_of(check, "name"), output,
			       has_suffix(output, "\n") ? "" : "\n");
	}
}

static void describe_qemu(const struct doctor *doctor, cJSON *report)
{
	const struct qemu_install *qemu = doctor->qemu;

	if (!qemu) {
		json_add_null(report, "qemu");
		return;
	}

	AUTO(free) char *version = xasprintf("%d.%d", qemu->version / 100, qemu->version % 100);
	cJSON *object = json_add_object(report, "qemu");

	doctor_add_text(doctor, object, "program", qemu->program);
	json_add_string(object, "version", version);
	json_add_string(object, "source", qemu->source);
}

static int doctor_run(const struct args *args, struct err *err)
{
	/* A fault in the config is one of the findings. */
	const struct args *configured = with_host_config(args, false, &(struct err){ 0 });
	const struct args *host = configured ? configured : args;
	const struct store_options store_options = store_options_from_args(host);
	struct doctor doctor = {
		.arch = arch_host(),
		.fix = args_flag(args, "fix"),
		.self_test = args_flag(args, "self-test"),
	};
	enum accel accel;

	if (doctor.fix && doctor.self_test)
		return status_of(err_set(err, ERR_USAGE,
					 "--self-test leaves your sandboxes alone, so --fix needs "
					 "a run of its own"));
	if (!doctor.self_test)
		warn_of_download_options(args);
	if (!accel_parse(args_value(host, "accel"), &accel, err) ||
	    !store_open(&doctor.store, &store_options, err))
		return -1;

	AUTO(cJSON_Delete) cJSON *report = cJSON_CreateObject();

	json_add_string(report, "version", ESQ_VERSION);
	doctor.checks = json_add_array(report, "checks");
	pass(&doctor, "host", "esq %s on %s %s", ESQ_VERSION, os_name, doctor.arch->name);
	if (doctor.self_test) {
		describe_system(&doctor);
		download(&doctor);
	}
	check_libraries(&doctor);
	check_directory(&doctor, "cache", doctor.store.cache, "ESQ_CACHE_DIR");
	check_directory(&doctor, "state", doctor.store.state, "XDG_STATE_HOME");
	check_qemu(&doctor);
	check_accelerator(&doctor, accel);
	check_confinement(&doctor, report);
	check_image(&doctor);
	if (!doctor.self_test) {
		doctor_check_config(&doctor);
		doctor_check_sandboxes(&doctor);
	} else if (!doctor.failed) {
		doctor_self_test(&doctor, accel);
	}
	describe_qemu(&doctor, report);
	json_add_bool(report, "ok", !doctor.failed);
	if (doctor.failed)
		error_to_json(report, &(struct err){ ERR_FAILED, .message = "a check failed" });
	if (args_flag(args, "json"))
		print_json(report);
	else
		print_checks(doctor.checks);
	qemu_install_free(doctor.qemu);
	store_close(&doctor.store);
	return doctor.failed ? EXIT_FAILURE : 0;
}

const struct command cmd_doctor = {
	.name = "doctor",
	.summary = "Check this machine, the config and the sandboxes",
	.description =
		"Without --self-test, it downloads nothing and starts no VM. Exits with 1 if a "
		"check fails. Opens /dev/kvm only where a start with the same --accel would.",
	.options =
		(const struct opt[]){
			{ "accel", 0, "NAME",
			  "The accelerator to check (default: ESQ_ACCEL, else auto)",
			  .choices = ACCEL_NAMES },
			{ "fix", 0, NULL, "Repair damaged records, and remove leftovers" },
			{ "self-test", 0, NULL,
			  "Run the main jobs in a temporary sandbox, for a bug report" },
			{ "json", 0, NULL, "Print the checks as JSON" },
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &store_option_group, NULL },
	.run = doctor_run,
};
