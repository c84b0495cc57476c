use std::process::Command;

use tempfile::TempDir;

use super::*;

/// A machine with these files, and 24 cores.
fn machine(files: &[(&str, &str)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files.iter().chain(&[("sys/devices/system/cpu/present", "0-23\n")]) {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

/// With the `nvml.so` of the machine, if it has one.
fn survey(root: &TempDir) -> Survey {
    let (root, library) = (root.path(), root.path().join("nvml.so"));
    let nvml = || Nvml::builder().lib_path(library.as_os_str()).init();
    Survey::take(root, &"n1".into(), &[root.join("absent"), root.join("gres.conf")], nvml)
}

/// Number, type, near cores, links and fault of each GPU.
fn rows(survey: &Survey) -> Vec<String> {
    let row = |Gpu { number, kind, near_cores, linked }: &Gpu| {
        let kind = kind.as_ref().map_or("", GpuType::as_str);
        let fault = survey.report.faults.get(number).map_or("", String::as_str);
        format!("{number}|{kind}|{near_cores}|{linked}|{fault}")
    };
    survey.report.has.gpus.iter().map(row).collect()
}

const NVIDIA: [(&str, &str); 6] = [
    (
        "proc/driver/nvidia/gpus/0000:af:00.0/information",
        "Model: \t\t Tesla K80\nGPU UUID: \t GPU-????????\nDevice Minor: \t 0\n",
    ),
    (
        "proc/driver/nvidia/gpus/0000:3b:00.0/information",
        "Model: \t\t Tesla P100-PCIE-16GB\nGPU UUID: \t GPU-3b\nDevice Minor: \t 2\n",
    ),
    ("proc/driver/nvidia/gpus/0000:86:00.0/information", "Device Minor: \t 1\n"),
    ("proc/driver/nvidia/gpus/0000:01:00.0/information", "Device Minor: 3\nGPU Excluded:\t Yes"),
    ("sys/bus/pci/devices/0000:3b:00.0/local_cpulist", "0-11\n"),
    ("sys/bus/pci/devices/0000:af:00.0/local_cpulist", "12-23\n"),
];

#[test]
fn a_machine_without_gpus_has_nothing_to_say() {
    assert_eq!(survey(&machine(&[])).report, GresReport::default());
}

#[test]
fn the_driver_s_files_suffice_without_nvml() {
    let survey = survey(&machine(&NVIDIA));
    assert_eq!(rows(&survey), ["0|k80|12-23||", "1||||", "2|p100|0-11||"]);
    let cards = survey.cards.iter().map(|card| (card.number, card.uuid.as_deref()));
    assert_eq!(cards.collect_vec(), [(2, Some("GPU-3b")), (1, None), (0, None)]);
}

#[test]
fn cards_without_a_device_file_are_not_counted() {
    let root = machine(&[&NVIDIA[..], &[("dev/nvidia0", ""), ("dev/nvidia2", "")]].concat());
    assert_eq!(rows(&survey(&root)), ["0|k80|12-23||", "2|p100|0-11||"]);
}

#[test]
fn the_node_s_file_chooses_and_the_driver_completes() {
    let file = "Name=gpu Type=big File=/dev/nvidia[2,5]\nName=gpu File=/dev/nvidia0 Cores=20-24\n\
                NodeName=n2 Name=gpu File=/dev/nvidia1\nName=scratch Count=2K";
    let survey = survey(&machine(&[&NVIDIA[..], &[("gres.conf", file)]].concat()));
    assert_eq!(
        rows(&survey),
        ["0|k80|20-24||", "2|big|0-11||", "5|big|||/dev/nvidia5 does not exist"]
    );
    assert_eq!(survey.report.has.counts, [("scratch".into(), 2048)].into());
    let problems = &survey.report.problems;
    assert!(problems[0].contains("gres.conf:2: error: core 24 is beyond n1"), "{problems:?}");
    assert_eq!(survey.cards.iter().map(|card| card.number).collect_vec(), [2, 1, 0, 5]);
}

#[test]
fn a_file_that_cannot_be_read_leaves_the_detected_gpus_in_service() {
    let survey = survey(&machine(&[&NVIDIA[..], &[("gres.conf/inside", "")]].concat()));
    assert_eq!((rows(&survey).len(), survey.report.faults.len()), (3, 0));
    assert!(survey.report.problems[0].starts_with("cannot read"));
}

#[test]
fn detection_can_be_turned_off() {
    let root = machine(&[&NVIDIA[..], &[("gres.conf", "AutoDetect=off")]].concat());
    assert_eq!(survey(&root).report, GresReport::default());
}

#[test]
fn amd_s_topology_gives_render_nodes_and_links() {
    let node = |path| format!("sys/class/kfd/kfd/topology/nodes/{path}/properties");
    let nodes = ["0", "2", "2/io_links/0", "2/io_links/1", "10"].map(node);
    let survey = survey(&machine(&[
        (&nodes[0], "cpu_cores_count 24\nsimd_count 0\ndrm_render_minor 0\n"),
        (&nodes[1], "simd_count 416\ndrm_render_minor 129\nunique_id 255\n"),
        (&nodes[2], "type 2\nnode_to 0\n"),
        (&nodes[3], "type 11\nnode_to 10\n"),
        (&nodes[4], "simd_count 416\ndrm_render_minor 128\nunique_id 0\n"),
        ("sys/class/drm/renderD129/device/product_name", "AMD Instinct MI210\n"),
        ("sys/class/drm/renderD129/device/local_cpulist", "0-5,12-17\n"),
        ("dev/dri/renderD128", ""),
        ("dev/dri/renderD129", ""),
    ]));
    assert_eq!(rows(&survey), ["128||||", "129|mi210|0-5,12-17|128|"]);
    let first = Card {
        number: 129,
        vendor: Vendor::Amd,
        files: vec!["/dev/dri/renderD129".into()],
        uuid: Some("GPU-00000000000000ff".into()),
        rank: Some(0),
    };
    assert_eq!(survey.cards[0], first);
}

#[test]
fn nvml_adds_links_instances_health_and_use() {
    let access = |path| format!("proc/driver/nvidia/capabilities/gpu2/mig/{path}/access");
    let access = ["gi1", "gi1/ci0", "gi9", "gi9/ci0"].map(access);
    let root = machine(&[
        ("nvml.c", include_str!("nvml.c")),
        ("proc/driver/nvidia/gpus/0000:90:00.0/information", "Device Minor: 3\n"),
        ("sys/bus/pci/devices/0000:87:00.0/local_cpulist", "12-23\n"),
        (&access[0], "DeviceFileMinor: 282\nDeviceFileMode: 292\n"),
        (&access[1], "DeviceFileMinor: 283\n"),
        (&access[2], "DeviceFileMinor: 354\n"),
        (&access[3], "DeviceFileMinor: 355\n"),
    ]);
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o", "nvml.so", "nvml.c"]).current_dir(&root);
    assert!(compiler.status().unwrap().success());

    let survey = survey(&root);
    let lost = format!("3||||NVML says: {}", NvmlError::GpuLost);
    let expected = [
        "0|a100||1|",
        "1|a100||0|",
        &lost,
        "4|v100|||uncorrected memory errors since its last reset: 2",
        "1283|3g.20gb|12-23||",
        "1355|1g.5gb|12-23||",
    ];
    assert_eq!(rows(&survey), expected);
    let memory = crate::model::Bytes::from_mb(91);
    assert_eq!(survey.report.uses[&0], GpuUse { percent: Some(87), memory, processes: vec![4242] });
    let instance = &survey.cards[3];
    let caps = "/dev/nvidia-caps/nvidia-cap";
    assert_eq!(instance.files.join(" "), format!("/dev/nvidia2 {caps}354 {caps}355"));
    assert_eq!(instance.uuid.as_deref(), Some("MIG-87-9"));
}

#[test]
fn a_mode_is_set_by_device_number_and_a_lost_card_spoils_no_other() {
    use crate::model::GpuMode::{ExclusiveProcess, Prohibited, Shared};
    let root = machine(&[("nvml.c", include_str!("nvml.c"))]);
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o", "nvml.so", "nvml.c"]).current_dir(&root);
    assert!(compiler.status().unwrap().success());
    let nvml = Nvml::builder().lib_path(root.path().join("nvml.so").as_os_str()).init().unwrap();
    let read = || modes::read(&nvml, &Numbers::from_iter([0, 1, 4])).unwrap();
    let before = read();
    assert_eq!(before, [(0, Prohibited), (1, Shared), (4, Shared)].into());
    let error = modes::set(&nvml, &[0, 3, 4].map(|it| (it, ExclusiveProcess)).into()).unwrap_err();
    assert_eq!(error.to_string(), "NVML does not reach GPU 3 as a whole card");
    assert_eq!(read(), [(0, ExclusiveProcess), (1, Shared), (4, ExclusiveProcess)].into());
    modes::set(&nvml, &before).unwrap();
    assert_eq!(read(), before);
}

#[test]
fn a_driver_that_nvml_cannot_use_withholds_every_card() {
    let root = machine(&NVIDIA);
    let mismatch = || Err(NvmlError::LibRmVersionMismatch);
    assert_eq!(Survey::take(root.path(), &"n1".into(), &[], mismatch).report.faults.len(), 3);
}

#[test]
fn a_type_is_the_short_name_of_the_model() {
    for (model, expected) in [
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA GeForce RTX 2080 Ti", "rtx2080ti"),
        ("NVIDIA RTX 6000 Ada Generation", "rtx6000ada"),
        ("GeForce GTX TITAN X", "gtxtitanx"),
        ("NVIDIA A30 MIG 1g.6gb+me", "1g.6gb_me"),
    ] {
        assert_eq!(kind(model), Some(expected.into()));
    }
    assert_eq!([kind("Quadro 4000"), kind("Unknown")], [None, None]);
}
