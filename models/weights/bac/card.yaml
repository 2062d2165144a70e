format_version: 1
task: bac
name: bac-vesselnet
version: 2027.01.02
architecture: vesselnet
sha256: cbd6e7af8f5ada3ef31f7177e8e35535b45eb5e54caebee387c25de255d94489
trained_steps: 24000
command: python -m models train bac --architecture vesselnet --steps 24000 --seed 0
data: Simulated arteries and lookalikes in 94 real BAC-free images and 12 procedural breasts. Thresholds were set
  on 31 images of other patients.
credit: 'CDD-CESM: Khaled et al., The Cancer Imaging Archive, doi:10.7937/29kw-ae92, CC BY 4.0'
settings:
  threshold: -1.5
  margin: 1.5
  least_evidence: 12.0
  sure_evidence: 80.1
  estimate_mg_cm2: 7.0
  estimate_low: 0.33
  estimate_high: 3.59
figures:
  Real BAC-free images:
    about: Real images, model-labelled. A case is four women's images, so false marks that recur in one woman's
      views are not measured.
    BAC-free images: 36
    mean false area, mm²: 0.904
    share with nothing marked: 0.944
    BAC-free cases by verdict:
      not_detected: 7
      indeterminate: 2
      present: 0
  Real BAC-free images, vendor-like changes:
    about: Real images, model-labelled. A case is four women's images, so false marks that recur in one woman's
      views are not measured.
    BAC-free images: 144
    mean false area, mm²: 2.96
    share with nothing marked: 0.924
    BAC-free cases by verdict:
      not_detected: 27
      indeterminate: 7
      present: 2
  Real microcalcification clusters:
    about: Marked mm² in each image as it is, then under 4 vendor-like changes.
    IM0119:
    - 0.0
    - 0.0
    - 0.0
    - 0.0
    - 0.0
    IM0135:
    - 0.0
    - 0.0
    - 0.0
    - 124.0
    - 0.0
    IM0141:
    - 0.0
    - 0.0
    - 0.0
    - 0.0
    - 0.0
    IM0156:
    - 0.0
    - 0.0
    - 0.0
    - 0.0
    - 0.0
  Real BAC:
    about: 'The two images with clear BAC, resampled. They have no outlines: judge the pictures.'
    IM0035:
      area, mm²: 169.0
      largest change from 0.07 to 0.14 mm a pixel: 0.0208
    IM0063:
      area, mm²: 74.7
      largest change from 0.07 to 0.14 mm a pixel: 0.0998
  Simulated BAC in real images:
    about: Every severity. Half of the images have vendor-like changes.
    images: 72
    true-positive rate: 0.791
    false area an image, cm²: 0.173
    alternative false area an image, cm²: 0.0218
    area correlation: 0.935
  Mass by densitometry:
    about: Simulated exams over five beams, with full spectra and the arteries' soft tissue, in procedural and real
      tissue.
    cases: 60
    true mass from and to, mg:
    - 1.17
    - 91.9
    found on true mass:
      slope: 0.944
      intercept: 1.01
      R²: 0.974
    found over true mass, 5th, 50th and 95th percentile:
    - 0.753
    - 0.997
    - 1.35
  Mass estimated on processed images:
    about: Simulated exams over five beams, with full spectra and the arteries' soft tissue, in procedural and real
      tissue.
    cases: 30
    true mass from and to, mg:
    - 2.43
    - 90.3
    found on true mass:
      slope: 0.256
      intercept: 7.06
      R²: 0.526
    found over true mass, 5th, 50th and 95th percentile:
    - 0.341
    - 0.873
    - 1.6
    share of images whose range holds the truth: 0.942
limits:
- AI suggestion, research use. Not a medical device.
- It has never been trained on real BAC. Its sensitivity on real arteries rests on two images, which have no outlines.
- Thickened skin can be marked as BAC on strongly sharpened images. That is the mark on IM0135, not its cluster.
- The test set has been scored three times. The rule on skin, and the weighing of wide arteries, came after the
  first.
- The BAC-free labels are model-labelled, and may miss faint cases.
- The real images are 8-bit, nearly all CC, and mostly from one machine. Other vendors, raw images and synthetic
  2D are simulated.
- Mass has not been validated on a physical phantom.
- On processed images mass is an estimate from area. Its centre is the paper's mean density, and its range is from
  simulation.
- Area and mass have no validated risk bands, and 'not detected' does not exclude heart disease.
