/* Gets a step's files into the guest: from the context, another stage, a URL or the file itself. */
#include "vm/build/builder.h"

#include <fcntl.h>
#include <sodium.h>

#include "image/containerfile/context.h"
#include "image/rootfs.h"
#include "image/tar_member.h"
#include "mux/pack/pack.h"
#include "util/files.h"
#include "vm/build/setup.h"

#define BATCH_SIZE (256 * KIB)
#define MAX_COMPLAINT (64 * KIB)

struct sending {
	crypto_generichash_state hash;
	struct builder *builder;
	const struct build_input *input;
	struct source_root context;
	struct packer packer;
	struct setup setup; /* with no process if the content is only hashed */
	struct buf batch, failure;
	struct err *err;
};

struct spooling {
	int fd;
	size_t complaint_bytes;
};

const struct build_secret *builder_secret(const struct builder *builder, const char *id)
{
	const struct build_choices *choices = &builder->request->choices;

	for (size_t i = choices->secret_count; i--;)
		if (streq(choices->secrets[i].id, id))
			return &choices->secrets[i];
	return NULL;
}

static bool open_context(const struct builder *builder, const struct build_step *step,
			 struct source_root *root, struct err *err)
{
	return build_context_open(root, builder->request->choices.dir, step->instruction->file,
				  err);
}

static bool check_source(const struct builder *builder, const struct source_root *root,
			 const char *source, struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	AUTO(buf_release) struct buf failure = { 0 };

	if (source_is_url(source) && source_is_git(source)) {
		err_set(err, ERR_INVALID, "esq cannot ADD a git repository");
		return err_hint(err, "use RUN git clone, or ADD an archive of it");
	}
	if (source_is_url(source))
		return !builder->request->choices.offline ||
		       err_set(err, ERR_INVALID, "with --network none, ADD can fetch no URL");
	if (source_find(root, source, &paths, &failure))
		return true;
	err_set(err, ERR_NOT_FOUND, "%s in the build's folder", failure.data);
	return err_hint(err, "no path or link can lead out of that folder%s",
			root->ignored.count ? "; see whether .dockerignore leaves it out" : "");
}

bool builder_check_input(const struct builder *builder, const struct build_step *step,
			 const struct build_input *input, struct err *err)
{
	AUTO(source_root_release) struct source_root root = { -1 };

	if (input->kind == INPUT_SECRET && input->required && !builder_secret(builder, input->id)) {
		err_set(err, ERR_NOT_FOUND, "it needs the secret '%.60s'", input->id);
		return err_hint(err, "give it with --secret id=%.60s,src=FILE", input->id);
	}
	if (input->from || !input->sources.count)
		return true;
	if (!open_context(builder, step, &root, err))
		return false;
	for (size_t i = 0; i < input->sources.count; i++)
		if (!check_source(builder, &root, input->sources.items[i], err))
			return false;
	return true;
}

/* The arguments of build-pack, which with the stage's disk decide what it gives. */
static void add_pack_words(const struct build_input *input, struct strlist *words)
{
	const struct build_stage *first = input->from;

	while (first->parent)
		first = first->parent;
	strlist_add(words, "build-pack");
	strlist_printf(words, "-%s%s", input->parents ? "p" : "",
		       streq(first->image, SCRATCH_IMAGE) ? "s" : "");
	strlist_add_all(words, strlist_vector(&input->excluded));
	strlist_add_all(words, strlist_vector(&input->sources));
}

static struct short_text name_spool(const struct builder *builder, const struct build_input *input)
{
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(buf_release) struct buf all = { 0 };

	add_pack_words(input, &words);
	strlist_add(&words, builder->disks[input->from->index].result.id.text);
	for (size_t i = 0; i < words.count; i++)
		buf_add(&all, words.items[i], strlen(words.items[i]) + 1);
	return short_digest(all.data, all.len);
}

static bool spool_output(const struct process_event *event, void *context, struct err *err)
{
	struct spooling *spooling = context;

	if (event->type == PROCESS_STDOUT)
		return write_all(spooling->fd, event->data, event->len) ||
		       err_sys(err, errno, "cannot keep the files on the host");
	spooling->complaint_bytes += event->len;
	return spooling->complaint_bytes <= MAX_COMPLAINT ||
	       err_set(err, ERR_FAILED, "the guest sent too much output");
}

/* The host only carries the stream from one guest to another, and never reads it. */
bool builder_fetch_input(struct builder *builder, const struct build_input *input, struct err *err)
{
	const struct stage_disk *disk = &builder->disks[input->from->index];
	AUTO(free) char *path = path_join(builder->workshop, name_spool(builder, input).text);
	AUTO(strlist_release) struct strlist words = { 0 };

	if (path_exists(path))
		return true;
	add_pack_words(input, &words);

	AUTO(close) int fd = builder_boot(builder, disk, false, err) ? create_file(path, err) : -1;
	struct process_spec spec = task_spec(strlist_vector(&words), false);
	struct spooling spooling = { fd };

	spec.timeout_ms = 0;
	spec.max_output = builder_disk_mib(builder, disk->image) * MIB;
	return fd >= 0 &&
	       (task_run_with(vm_spawn(builder->vm, &spec, err),
			      (struct run_io){ .on_output = spool_output, .context = &spooling },
			      err) ||
		err_wrap(err, "cannot take the files from the other stage"));
}

static bool flush(struct sending *sending)
{
	bool sent =
		setup_write(&sending->setup, sending->batch.data, sending->batch.len, sending->err);

	buf_truncate(&sending->batch, 0);
	return sent;
}

static bool write_to_guest(const void *data, size_t len, void *context)
{
	struct sending *sending = context;

	if (!sending->setup.process)
		return true;
	buf_add(&sending->batch, data, len);
	return sending->batch.len < BATCH_SIZE || flush(sending);
}

static void add_to_hash(const void *data, size_t len, void *context)
{
	crypto_generichash_update(&((struct sending *)context)->hash, data, len);
}

static bool write_unpacked(void *context, const void *data, size_t len, struct err *err)
{
	const struct packer *packer = &((struct sending *)context)->packer;

	(void)err;
	if (packer->witness)
		packer->witness(data, len, context);
	return write_to_guest(data, len, context);
}

static bool is_archive(int fd)
{
	struct err ignored = { 0 };
	struct stat st;
	AUTO(archive_read_free) struct archive *reader =
		fstat(fd, &st) == 0 && S_ISREG(st.st_mode) ? tar_open_file(fd, "", &ignored) : NULL;
	struct archive_entry *entry;
	int status = reader ? archive_read_next_header(reader, &entry) : ARCHIVE_EOF;

	return status == ARCHIVE_OK || status == ARCHIVE_WARN;
}

static bool send_path(struct sending *sending, const char *path, bool unpacks)
{
	struct packer *packer = &sending->packer;
	AUTO(free) char *real = unpacks ? source_resolve(packer->root, path) : NULL;
	const char *name = "";
	AUTO(close) int dir = real ? source_open_parent(packer->root, real, &name) : -1;
	AUTO(close) int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || !is_archive(fd))
		return pack_path(packer, path);

	AUTO(free) char *top = xasprintf("/%u/" PACKED_TREE, packer->count++);

	return rootfs_send_below(fd, path + 1, top, &(struct tree_sink){ write_unpacked, sending },
				 sending->err);
}

/* With a checksum, the key is known without a download. */
static bool send_url(struct sending *sending, const char *url)
{
	const struct build_input *input = sending->input;
	struct packer *packer = &sending->packer;

	add_to_hash(url, strlen(url) + 1, sending);
	if (input->sha256 && !input->documents.count) {
		add_to_hash(input->sha256, strlen(input->sha256), sending);
		add_to_hash(&input->unpacks_urls, sizeof(input->unpacks_urls), sending);
		for (const char *const *each = strlist_vector(&input->excluded); *each; each++)
			add_to_hash(*each, strlen(*each) + 1, sending);
		packer->witness = NULL;
		if (!sending->setup.process)
			return true;
	}

	AUTO(free) char *path =
		builder_download(sending->builder, url, input->sha256, sending->err);
	AUTO(free) char *dir = path ? path_parent(path) : NULL;
	AUTO(source_root_release) struct source_root root = { dir ? open(dir, O_RDONLY | O_CLOEXEC)
								  : -1 };

	packer->root = &root;

	bool sent = path && send_path(sending, strrchr(path, '/'), input->unpacks_urls);

	packer->root = &sending->context;
	return sent;
}

static bool send_source(struct sending *sending, const char *source)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (source_is_url(source))
		return send_url(sending, source);
	if (sending->input->parents)
		return pack_with_parents(&sending->packer, source);

	bool sent = source_find(&sending->context, source, &paths, &sending->failure);

	for (size_t i = 0; sent && i < paths.count; i++)
		sent = send_path(sending, paths.items[i], sending->input->unpacks_files);
	return sent;
}

static bool send_bytes(struct sending *sending, const char *name, const void *data, size_t len)
{
	const struct build_input *input = sending->input;
	const struct unpack_record record = {
		.permissions = (uint32_t)input->mode,
		.uid = (uint32_t)input->uid,
		.gid = (uint32_t)input->gid,
	};

	return pack_bytes(&sending->packer, name, record, data, len);
}

static bool send_from_host(struct sending *sending)
{
	const struct build_input *input = sending->input;
	char *const *documents = input->documents.items;
	bool sent = true;

	for (size_t i = 0; sent && i < input->sources.count; i++)
		sent = send_source(sending, input->sources.items[i]);
	for (size_t i = 0; sent && i < input->documents.count; i += 2)
		sent = send_bytes(sending, documents[i], documents[i + 1],
				  strlen(documents[i + 1]));
	return sent && pack_end(&sending->packer);
}

/* Its id, owner and mode count for the key, but nothing of its value may reach the cache. */
static bool send_secret(struct sending *sending)
{
	const struct build_input *input = sending->input;
	const struct buf *value = &builder_secret(sending->builder, input->id)->value;
	const uint64_t access[] = { input->uid, input->gid, input->mode };

	add_to_hash(access, sizeof(access), sending);
	add_to_hash(input->id, strlen(input->id), sending);
	sending->packer.witness = NULL;
	return send_bytes(sending, "secret", value->data, value->len) && pack_end(&sending->packer);
}

static bool send_spool(struct sending *sending)
{
	const struct short_text name = name_spool(sending->builder, sending->input);
	AUTO(free) char *path = path_join(sending->builder->workshop, name.text);
	AUTO(close) int fd = sending->setup.process ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t len = 0;

	add_to_hash(name.text, strlen(name.text), sending);
	while (sending->setup.process &&
	       (len = read_full(fd, buf_reserve(&sending->batch, BATCH_SIZE), BATCH_SIZE)) > 0) {
		buf_commit(&sending->batch, (size_t)len);
		if (!flush(sending))
			return false;
	}
	return len == 0 || err_sys(sending->err, errno, "cannot read %s", path);
}

static void sending_release(struct sending *sending)
{
	source_root_release(&sending->context);
	setup_release(&sending->setup);
	buf_release(&sending->batch);
	buf_release(&sending->failure);
}
#define auto_sending_release sending_release

bool builder_send_input(struct builder *builder, const struct build_step *step,
			const struct build_input *input, const char *dir, struct buf *key,
			struct err *err)
{
	AUTO(sending_release) struct sending sending = {
		.builder = builder,
		.input = input,
		.context.dir = -1,
		.packer = { &sending.context, &input->excluded, write_to_guest, add_to_hash,
			    .context = &sending, .failure = &sending.failure },
		.setup.action = "copy the files",
		.err = err,
	};
	const struct process_spec spec = { STRINGS("build-receive", dir), .cwd = "/",
					   .task = true };
	unsigned char digest[crypto_generichash_BYTES];

	crypto_generichash_init(&sending.hash, NULL, 0, sizeof(digest));
	if ((input->sources.count && !open_context(builder, step, &sending.context, err)) ||
	    (dir && !setup_start(&sending.setup, builder->vm, spec, err)))
		return false;
	if (!(input->from                   ? send_spool(&sending)
	      : input->kind == INPUT_SECRET ? send_secret(&sending)
					    : send_from_host(&sending)))
		return sending.failure.len && err_set(err, ERR_FAILED, "%s", sending.failure.data);
	crypto_generichash_final(&sending.hash, digest, sizeof(digest));
	buf_add(key, digest, sizeof(digest));
	return !dir || (flush(&sending) && setup_finish(&sending.setup, err));
}
