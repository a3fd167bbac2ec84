/* A checkpoint of version 1 in the current directory, for unit tests and fuzzing. */
#ifndef ESQ_TESTS_OLD_CHECKPOINT_H
#define ESQ_TESTS_OLD_CHECKPOINT_H

#include <assert.h>
#include <string.h>

#include "image/checkpoint.h"
#include "sandbox/migrate.h"
#include "util/files.h"
#include "vm/qemu/args.h"

#define OLD_DIR "checkpoints/old"

/* With the very arguments of the release 8e3b364. */
static const char old_record[] =
	"{\"version\":1,\"parent\":null,\"createdAtUs\":1,\"bytes\":2,"
	"\"files\":[\"layer-1.qcow2\",\"mounts\"],"
	"\"machine\":{\"accelerator\":\"tcg\",\"qemuVersion\":1002,\"memoryMiB\":512,\"args\":["
	"\"-global\",\"migration.send-configuration=off\",\"-machine\","
	"\"pc-q35-7.2,smm=off,sata=off,smbus=off,usb=off,vmport=off,hpet=off,memory-backend=ram,"
	"suppress-vmdesc=on\",\"-global\",\"apic.vapic=false\",\"-accel\",\"tcg,thread=multi\","
	"\"-cpu\",\"max,-erms,-fsrm,-la57,-smap,-pku\",\"-smp\",\"3\",\"-m\",\"512M\","
	"\"-no-reboot\",\"-serial\",\"chardev:console\","
	"\"-device\",\"virtio-serial-pci,addr=1,max_ports=3\","
	"\"-device\",\"virtserialport,chardev=mux,nr=1\","
	"\"-device\",\"virtserialport,chardev=files,nr=2\",\"-netdev\",\"user,id=net,ipv6=off\","
	"\"-device\",\"virtio-net-pci,addr=8,netdev=net,romfile=\","
	"\"-device\",\"bochs-display,addr=9,xres=1280,yres=800,vgamem=16M,romfile=\","
	"\"-device\",\"virtio-keyboard-pci,addr=a\",\"-device\",\"virtio-tablet-pci,addr=b\"]}}";

/* One hide pattern, one device, and a share of /host at /guest, with no nodes or names. */
static const char old_mounts[] = "esq-mounts\n\1\2\200\1\0\1\4.env\1\7"
				 "\1\2\0\4name\5/host\1\6/guest\0\0";

static inline void put_old_file(const char *path, const struct buf *content)
{
	struct err err;

	assert(remove_tree(path, &err) && write_new_file(path, content, &err));
}

/* Migrates those files. If the checkpoint can load into that hardware, adds QEMU's arguments. */
static inline bool migrate_and_load(const struct buf *record, const struct buf *mounts,
				    struct hardware hardware, struct strlist *args)
{
	struct err err;

	assert(make_dirs(OLD_DIR, &err));
	put_old_file(OLD_DIR "/" CHECKPOINT_RECORD, record);
	put_old_file(OLD_DIR "/" CHECKPOINT_MOUNTS, mounts);
	put_old_file(OLD_DIR "/layer-1.qcow2", &(struct buf){ 0 });
	assert(migrate_checkpoints(".", &err));

	AUTO(checkpoint_close) struct checkpoint *checkpoint = checkpoint_open(".", "old", &err);

	if (!checkpoint || !checkpoint_check_memory(checkpoint, &err) ||
	    !hardware_adopt(&hardware, json_get(checkpoint->record, "machine"), &err))
		return false;
	assert(!strchr(hardware_cpu_model(&hardware), '='));
	qemu_args_add_hardware(args, &hardware);
	return true;
}

static inline struct hardware new_hardware(bool nic)
{
	return (struct hardware){ arch_find("x86_64"), ACCEL_TCG_MULTI, 1002, 2, 1024, nic };
}

#endif
