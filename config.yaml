# Every key is optional and shown with its default. ${NAME} in a value is read from the environment.

ae_title: MAMMONODE
host: 127.0.0.1               # 0.0.0.0 to be reached from other machines
port: 11112
data_dir: ./data              # relative to this file

# Anyone not listed is refused. A host is a name, an address, a network (10.1.0.0/16) or "*".
#   allow   store: it may send images.  query: it may use C-FIND, C-MOVE and C-GET.
#   send    the outputs that it gets: measurement_sr, seg, summary, cad_sr, and gsps (outlines and the recall circle,
#           for viewers that read neither SEG nor SR; see docs/viewers.md). Or hl7 or fhir, alone.
#   only    the results that it asks for, by bac, density or recall. It also hears of their corrections.
#   commit  true: ask it for Storage Commitment.    tls  true: speak only TLS with it.
#   rejection_notes  true: tell it by a rejection note (IHE IOCM) to drop outputs that are withdrawn or replaced.
#   study   overrides the `study` section below, for what it sends.
peers:
  - ae_title: "*"             # any title, from this machine only, for trials
    host: 127.0.0.1
    allow: [store]
    study: {complete_quiet_seconds: 2, quiet_seconds: 10, max_age_days: null}
  # - ae_title: PACS
  #   host: 127.0.0.1
  #   port: 4242
  #   allow: [store, query]
  #   send: [measurement_sr, seg, summary]    # add cad_sr after trying it beside the site's cancer CAD
  # - ae_title: ARCHIVE                       # a STOW-RS destination; the title is only its name
  #   url: https://archive.example/dicom-web/studies
  #   authorization: Bearer ${ARCHIVE_TOKEN}
  #   send: [measurement_sr, seg]
  # - ae_title: RIS                           # docs/interfaces.md has the keys for HL7 and FHIR
  #   url: mllp://127.0.0.1:2575
  #   send: [hl7]
  # - ae_title: CARDIOLOGY
  #   url: https://ehr.example/fhir
  #   send: [fhir]
  #   only: {bac: [present]}

study:
  quiet_seconds: 300          # a study is complete after this long without a new image
  complete_quiet_seconds: 60  # or this long, once the four standard views are in and the sender has released
  expect_raw: false           # true: the four views include their For Processing images
  max_age_days: 30            # older studies (prefetched priors) are analysed but sent only on request; null: no limit

bac:
  # Your own grades of a woman's total, by bac_area_mm2 or calcium_mass_mg. None is validated, so none is shipped.
  # For example {measure: bac_area_mm2, starts: {mild: 0, moderate: 50, severe: 150}}
  bands: null

birads:
  # What reaches DICOM. recall: the probabilities, and category 0 when a recall is suggested.
  # categories: 1 and 2 as well; set this only after checking the model on your own exams. none: nothing.
  report: recall
  saliency: true              # keep a map of where the model looked, for the console
  # A device's own recall threshold, from `python -m node thresholds`. It holds only for the model that it names.
  # For example [{device: "SN1234", model: "0123456789ab", upper: 0.31}]
  thresholds: []

priors:                       # for the change in BAC since her last exam
  peer: null                  # a PACS to fetch her last mammogram from if the node has none; no report is sent for it
  wait_seconds: 120           # the longest that a result waits for her last exam to be fetched and analysed

quality:                      # for the alerts of the quality page and /metrics; see docs/quality.md
  recall_percent: null        # your target for each device, as [lowest, highest], such as [5, 12]
  bac_percent: null
  failures_in_a_row: 5        # this many failed studies in a row raise an alert

exclude:                      # studies to store but not analyse; * and ? are wildcards, and case is ignored
  stations: []                # Station Name
  procedures: []              # study or procedure description, or procedure code, such as "*biopsy*"

web:
  host: 127.0.0.1
  port: 8080
  token: null                 # null: made on first start, kept in data_dir
  certificate: null           # PEM files; needed on any address but loopback
  key: null
  names: []                   # DNS names that the console is reached by

broker: embedded              # or redis://HOST:6379/0
database: embedded            # or postgresql://USER:${PASSWORD}@HOST/NAME

workers:
  local: true                 # false when they run elsewhere
  device: auto                # or cpu, cuda, cuda:1
  precision: auto             # int8 where it holds on a CPU; or float32, bfloat16, float16

models:                       # folders that `python -m models train` wrote; null: the shipped model
  bac: null
  birads: null                # or your own classifier: an ONNX folder, or FILE.py:CLASS (docs/classifiers.md)
  density: null

calibration: []               # one entry a device, from `python -m models calibrate`
#  - {device: "12345", factor: 1.02, offset: 50}     # by Device Serial Number; see docs/bac.md

retention:
  days: 14                    # then images are removed; findings, reports and audit stay. null: never
  unused_days: 2              # for objects that are not analysed, such as tomosynthesis, and files left by a crash

limits:
  max_object_mb: 4096
  max_associations: 64
  min_free_mb: 1024           # with less free in data_dir, C-STORE answers 0xA700
  job_seconds: 300            # a worker that takes longer over one job is replaced
  commitment_seconds: 900     # with no commitment report by then, outputs are sent again

# tls:                        # PEM files. Peers must show a certificate that `ca` signed.
#   certificate: node.pem
#   key: node.key
#   ca: ca.pem
#   port: 2762
