format_version: 1
task: birads
name: birads-screennet
version: 2027.01.04.1551
architecture: screennet
sha256: 56bf1d11309a4b092a1bb06b8ec3b04d4856e923e0ebf4227c98ef39955118b3
trained_steps: 6000
command: python -m models train birads --architecture screennet --steps 6000 --seed 0 --start MODEL
data: 206 outlined clinic images and 1592 films with boxed masses taught the soft-tissue network, which starts from
  ImageNet ConvNeXt-tiny (timm/convnext_tiny.fb_in22k_ft_in1k, Apache 2.0). The calcification network learned from
  simulated calcifications in the clinic's images. The head and the thresholds are from 593 breasts of real screening
  exams.
credit: 'CDD-CESM: Khaled et al., The Cancer Imaging Archive, doi:10.7937/29kw-ae92, CC BY 4.0. CBIS-DDSM: Lee et
  al., The Cancer Imaging Archive, doi:10.7937/K9/TCIA.2016.7O02S9CY, CC BY 3.0. RSNA Screening Mammography Breast
  Cancer Detection data set, copyright RSNA (Emory University and BreastScreen Victoria; rsna.org). Its terms allow
  non-commercial research only, with citation, and no attempt to identify anyone'
settings:
  slope: 1.2179
  intercept: -1.4483
  lower: 0.0361
  upper: 0.3268
performance:
  sensitivity: 0.188
  recall_rate: 0.147
  cancers: 48
  normals: 34
figures:
  Real screening exams:
    about: Real exams, as 0.4 mm copies in which calcifications cannot be seen. The AUC is by breast, for cancer
      against normal and recalled breasts. Most women with cancer have only that breast here.
    breasts with and without cancer:
    - 49
    - 101
    within machines:
      AUC: 0.647
      95% interval:
      - 0.537
      - 0.747
    pooled:
      AUC: 0.646
      95% interval:
      - 0.547
      - 0.745
    women with cancer given a recall:
      share: 0.188
      95% interval:
      - 0.0895
      - 0.326
      count: 9
      of: 48
    cancers cleared:
      share: 0.0204
      95% interval:
      - 0.000517
      - 0.109
      count: 1
      of: 49
    normal women given a recall:
      share: 0.147
      95% interval:
      - 0.0495
      - 0.311
      count: 5
      of: 34
    normal women cleared:
      share: 0.0294
      95% interval:
      - 0.000744
      - 0.153
      count: 1
      of: 34
  Each machine:
    about: The share of its normal breasts that were given a recall.
    machine 170:
      share: 0.5
      95% interval:
      - 0.0126
      - 0.987
      count: 1
      of: 2
    machine 21:
      share: 0.0667
      95% interval:
      - 0.00169
      - 0.319
      count: 1
      of: 15
    machine 210:
      share: 0.0
      95% interval:
      - 0.0
      - 0.975
      count: 0
      of: 1
    machine 216:
      share: 0.0
      95% interval:
      - 0.0
      - 0.842
      count: 0
      of: 2
    machine 29:
      share: 0.0909
      95% interval:
      - 0.0023
      - 0.413
      count: 1
      of: 11
    machine 48:
      share: 0.0
      95% interval:
      - 0.0
      - 0.195
      count: 0
      of: 17
    machine 49:
      share: 0.0323
      95% interval:
      - 0.000816
      - 0.167
      count: 1
      of: 31
    machine 93:
      share: 0.2
      95% interval:
      - 0.00505
      - 0.716
      count: 1
      of: 5
  Real clinic images:
    about: One CC view stands for the breast. Malignant counts as category 0, normal as 1, benign as 2.
    cases of category 0, 1 and 2:
    - 13
    - 19
    - 6
    category 0 against the rest:
      AUC: 0.942
      95% interval:
      - 0.858
      - 1.0
    category 1 against the rest:
      AUC: 0.704
      95% interval:
      - 0.535
      - 0.872
    category 2 against the rest:
      AUC: 0.63
      95% interval:
      - 0.431
      - 0.829
    macro AUC: 0.758
    suspicious given 0: 0.769
    suspicious given 1 or 2: 0.0
    others given 0: 0.04
    given any category: 0.289
  Real clinic images, vendor-like changes:
    about: The same images, each changed at random, 3 times over.
    mean AUC of category 0: 0.919
    each time:
    - 0.923
    - 0.905
    - 0.929
    suspicious given 0: 0.744
    suspicious given 1 or 2: 0.0
    others given 0: 0.0533
    given any category: 0.289
  Simulated changes to real normal images:
    about: Means over 19 images.
    nothing:
      probability of 0: 0.0709
      share given 0: 0.0526
      probability of 2 rather than 1: 0.494
    a microcalcification cluster:
      probability of 0: 0.649
      share given 0: 0.632
      probability of 2 rather than 1: 0.489
    a spiculated or ill-defined mass:
      probability of 0: 0.426
      share given 0: 0.632
      probability of 2 rather than 1: 0.517
    heavy BAC:
      probability of 0: 0.0798
      share given 0: 0.105
      probability of 2 rather than 1: 0.945
    coarse calcifications:
      probability of 0: 0.071
      share given 0: 0.0526
      probability of 2 rather than 1: 0.873
    rod-like calcifications:
      probability of 0: 0.0716
      share given 0: 0.0526
      probability of 2 rather than 1: 0.83
    rim calcifications:
      probability of 0: 0.0788
      share given 0: 0.0526
      probability of 2 rather than 1: 0.9
    a pectoral muscle:
      probability of 0: 0.0619
      share given 0: 0.0526
      probability of 2 rather than 1: 0.492
    a muscle and an axillary node:
      probability of 0: 0.0647
      share given 0: 0.0526
      probability of 2 rather than 1: 0.492
limits:
- AI suggestion, research use. Not a medical device.
- It finds a minority of screening cancers, far fewer than a radiologist. No recall is not a negative result.
- On the test women its upper threshold recalled 5 of 34 normal ones, which is more than the 12% that it was set for.
- The test women had been scored once before, with the model that this one was trained from.
- Its suspicious calcifications are simulated, and it has not been tested on full-size screening exams.
- A mass that is as white and as sharply edged as a coarse calcification can be missed, as simulated ones were.
- It sees one breast of one exam, and compares it with neither the other breast nor an earlier exam.
- It has not been shown to tell category 2 from 1.
- The clinic's negative images have no patient IDs, so a test woman's other breast may have been trained on.
- The probabilities assume that 14% of breasts need a recall.
